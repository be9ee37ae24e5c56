# Writes reference.csv: terra's values at some points, and dismo's MESS there after warming.
#   python -m tests.maps.landscape FOLDER && Rscript tests/maps/reference.R FOLDER
folder <- commandArgs(TRUE)[1]
layers <- function(name) terra::rast(file.path(folder, name, c("heat.tif", "rain.tif")))
now <- layers("now")
points <- terra::vect(read.csv(file.path(folder, "points.csv")), crs = "EPSG:4326")
points <- terra::project(points, now)
values <- terra::extract(now, points, ID = FALSE)
mess <- dismo::mess(raster::stack(layers("warm") * 1), na.omit(values), full = TRUE)
mess <- raster::extract(mess, terra::crds(points))
result <- data.frame(values, mess = mess[, 3], layer = 1 + (mess[, 2] < mess[, 1]))
result[is.na(values$heat), ] <- NA
write.csv(signif(result, 7), "tests/maps/reference.csv", row.names = FALSE, na = "")
