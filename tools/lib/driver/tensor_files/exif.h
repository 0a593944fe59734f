#pragma once

#include <string_view>

namespace kiln::driver {

/// The steps, in this order, that turn a stored picture upright.
struct Orientation {
    bool transposes = false;
    bool mirrorsColumns = false;
    bool mirrorsRows = false;
};

/// Cameras store a picture as the sensor saw it, and say in an EXIF tag how they were held.
Orientation readOrientation(std::string_view file);

} // namespace kiln::driver
