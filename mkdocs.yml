site_name: rareratio
site_description: Rare-event regression and density ratios
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false }
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            inherited_members: true
            members_order: source
            heading_level: 3
            filters: ["!^_"]
nav:
  - Start: index.md
  - Guides:
      - rare-events.md
      - analysis.md
      - presence-only.md
      - covariate-shift.md
      - rows.md
      - large-data.md
      - choosing.md
      - coming-from.md
  - Reference:
      - command-line.md
      - inputs.md
      - kernel-estimators.md
      - plots.md
      - theory.md
      - model-format.md
      - api.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/rare-events.md
      - benchmarks/speed.md
      - benchmarks/families.md
      - benchmarks/density-ratios.md
      - benchmarks/kernels.md
      - benchmarks/presence.md
      - benchmarks/shift.md
      - benchmarks/files.md
      - benchmarks/dask.md
  - contributing.md
