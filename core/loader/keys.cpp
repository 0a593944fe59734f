#include "core/loader/keys.h"

#include "core/loader/built_in_keys.h"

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
    Options options;
    for (BuiltInKey const& key : kBuiltInKeys) {
        options.emplace(key.name, key.kind);
    }
    return options;
}

std::string nearestOf(std::set<std::string> const& valid, std::string const& word) {
    return *std::ranges::min_element(valid, {}, [&](std::string const& other) { return editDistance(word, other); });
}

} // namespace kiln::core
