#include "core/loader/keys.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace kiln::core {
namespace {

size_t editDistance(std::string const& left, std::string const& right) {
    std::vector<size_t> row(right.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (char const letter : left) {
        size_t diagonal = row[0]++;
        for (size_t column = 1; column < row.size(); ++column) {
            size_t const kept = diagonal + (letter == right[column - 1] ? 0 : 1);
            diagonal = std::exchange(row[column], std::min({kept, row[column] + 1, row[column - 1] + 1}));
        }
    }
    return row.back();
}

} // namespace

Options builtInOptions() {
    using enum OptionKind;
    return {
        {"backend", kText},
        {"backend-order", kTexts},
        {"calibration.algorithm", kText},
        {"calibration.cache", kPath},
        {"calibration.correct-bias", kFlag},
        {"calibration.data", kPath},
        {"calibration.smoothing", kNumber},
        {"disable-plugins", kTexts},
        {"disable-rewrites", kTexts},
        {"disable-tactics", kTexts},
        {"effort", kInteger},
        {"image-crop", kInteger},
        {"image-mean", kNumbers},
        {"image-order", kText},
        {"image-resize", kInteger},
        {"image-scale", kNumbers},
        {"image-std", kNumbers},
        {"keep-fp32", kTexts},
        {"max-error", kNumber},
        {"output", kTexts},
        {"plugin-dirs", kPaths},
        {"precision", kText},
        {"reference", kFlag},
        {"shape", kTexts},
        {"tf32", kFlag},
        {"threads", kInteger},
        {"timing", kFlag},
        {"timing-cache", kPath},
        {"values", kTexts},
        {"weights", kPath},
        {"workspace-limit", kInteger},
    };
}

std::string nearestOf(std::set<std::string> const& valid, std::string const& word) {
    return *std::ranges::min_element(valid, {}, [&](std::string const& other) { return editDistance(word, other); });
}

} // namespace kiln::core
