import gc

# With thousands of collected tests alive, the default would spend a tenth of the run on scans.
gc.set_threshold(50_000)
