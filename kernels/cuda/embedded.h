// This folder's device sources, as part of the binary.
#pragma once

#include <span>
#include <string_view>

namespace kiln::cuda {

struct EmbeddedFile {
    /// Without its folder.
    char const* name;
    /// A zero byte follows.
    std::string_view content;
};

std::span<EmbeddedFile const> embeddedFiles();

} // namespace kiln::cuda
