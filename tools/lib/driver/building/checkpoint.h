// Hugging Face folders as models.
#pragma once

#include "tools/lib/driver/building/model.h"

namespace kiln::driver {

/// Any folder is taken for one.
bool isCheckpoint(std::string const& path);
/// Its caches have the type in which the build keeps floats.
ParsedModel parseCheckpoint(Workbench const& bench, Model const& model);
/// The shapes that a generator needs.
StatedProfile generatorProfile(std::string const& folder, VGraph const& graph);
/// Its settings and weights; none for another folder.
Strings filesOfCheckpoint(std::string const& folder);

} // namespace kiln::driver
