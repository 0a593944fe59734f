// The inputs of a model: what it takes, and the files that they come from.
#pragma once

#include "tools/lib/driver/tensor_files/image.h"
#include "tools/lib/driver/text.h"

#include <kiln/sdk/environment.h>
#include <kiln/sdk/host.h>

#include <functional>

namespace kiln::driver {

struct InputSpec {
    std::string name;
    Type type;
    /// -1 for a free length.
    Ints shape;
};

using InputSpecs = std::vector<InputSpec>;

InputSpecs inputsOf(VGraph const& graph);
InputSpecs inputsOf(VEngine const& engine);

/// Fails with the names that there are.
InputSpec const& findInput(InputSpecs const& specs, std::string const& name);
/// Fails unless `given` has every input.
void requireInputs(InputSpecs const& specs, Arrays const& given);
/// convert(), with the input's name in its errors.
Array forInput(std::string const& name, Array array, Type type);

struct InputFiles {
    /// A .npz file, or empty.
    std::string archive;
    /// NAME=FILE, or FILE for a model's only input. They win over the archive.
    Strings singles;
    /// Only called for a picture.
    std::function<ImageFormat()> imageFormat;
    std::function<void(std::string const&)> warn;
};

/// Takes the keys that start with "image-".
ImageFormat imageFormatFromSettings(Environment const& environment);

/// `specs` is only called where the files do not say enough, since it may have to parse the model.
Arrays readInputs(InputFiles const& files, std::function<InputSpecs()> const& specs);

} // namespace kiln::driver
