// This folder's device sources, as part of the binary.
// Of a header of kiln/ops, a kernel gets only the enums, unscoped.
#pragma once

#include <span>
#include <string_view>

namespace kiln::cuda {

struct EmbeddedFile {
    /// As in an #include.
    char const* name;
    /// A zero byte follows.
    std::string_view content;
};

std::span<EmbeddedFile const> embeddedFiles();

} // namespace kiln::cuda
