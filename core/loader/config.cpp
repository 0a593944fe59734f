#include "core/loader/config.h"

#include <toml++/toml.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <sstream>

namespace kiln::core {
namespace {

/// From kTexts on they are lists, for which one item may stand.
enum class Kind { kText, kPath, kInteger, kFlag, kTexts, kPaths, kNumbers };

std::map<std::string, Kind> const& knownKeys() {
    static std::map<std::string, Kind> const kKeys{
        {"backend", Kind::kText},          {"backend-order", Kind::kTexts},
        {"disable-plugins", Kind::kTexts}, {"disable-rewrites", Kind::kTexts},
        {"disable-tactics", Kind::kTexts}, {"effort", Kind::kInteger},
        {"output", Kind::kTexts},          {"plugin-dirs", Kind::kPaths},
        {"precision", Kind::kText},        {"reference", Kind::kFlag},
        {"shape", Kind::kTexts},           {"tf32", Kind::kFlag},
        {"threads", Kind::kInteger},       {"timing-cache", Kind::kPath},
        {"weights", Kind::kPath},          {"workspace-limit", Kind::kInteger},
        {"values", Kind::kTexts},          {"keep-fp32", Kind::kTexts},
        {"image-scale", Kind::kNumbers},   {"image-mean", Kind::kNumbers},
        {"image-std", Kind::kNumbers},     {"image-order", Kind::kText}};
    return kKeys;
}

bool fits(toml::node const& item, Kind kind) {
    switch (kind) {
    case Kind::kInteger: return item.is_integer();
    case Kind::kFlag: return item.is_boolean();
    case Kind::kNumbers: return item.is_number();
    default: return item.is_string();
    }
}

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

class ConfigReader {
public:
    explicit ConfigReader(std::string path) : mPath(std::move(path)) {}

    void readTable(toml::table const& table, std::string const& prefix) {
        for (auto const& [name, node] : table) {
            std::string const key = prefix + std::string(name.str());
            auto const known = knownKeys().find(key);
            if (known != knownKeys().end()) {
                settings[key] = checkedText(key, known->second, node);
            } else if (node.is_table()) {
                readTable(*node.as_table(), key + ".");
            } else if (!prefix.empty()) {
                settings[key] = lines(node, [](toml::node const& item) { return plainText(item); });
            } else {
                auto const nearest = std::ranges::min_element(
                    knownKeys(), {}, [&](auto const& entry) { return editDistance(key, entry.first); });
                fail(placeOf(node), "unknown key '", key, "'; the nearest valid one is '", nearest->first, "'");
            }
        }
    }

    Settings settings;

private:
    std::string placeOf(toml::node const& node) const { return text(mPath, ":", node.source().begin.line, ": "); }

    static std::string plainText(toml::node const& node) {
        std::ostringstream printed;
        printed << toml::node_view(node);
        return node.is_string() ? node.as_string()->get() : printed.str();
    }

    template <typename ItemText>
    static std::string lines(toml::node const& node, ItemText const& itemText) {
        if (!node.is_array()) {
            return itemText(node);
        }
        std::string joined;
        for (toml::node const& item : *node.as_array()) {
            joined += (joined.empty() ? "" : "\n") + itemText(item);
        }
        return joined;
    }

    std::string checkedText(std::string const& key, Kind kind, toml::node const& node) const {
        static char const* const kExpected[] = {"a string",         "a path in quotes",  "a whole number",
                                                "true or false",    "a list of strings", "a list of paths",
                                                "a list of numbers"};
        auto const itemText = [&](toml::node const& item) {
            if (!fits(item, kind)) {
                fail(placeOf(item), "'", key, "' must be ", kExpected[static_cast<int>(kind)]);
            }
            bool const isPath = kind == Kind::kPath || kind == Kind::kPaths;
            return isPath ? (std::filesystem::path(mPath).parent_path() / plainText(item)).string() : plainText(item);
        };
        return kind >= Kind::kTexts ? lines(node, itemText) : itemText(node);
    }

    std::string mPath;
};

} // namespace

Settings readConfig(std::string const& path) {
    ConfigReader reader(path);
    try {
        reader.readTable(toml::parse_file(path), "");
    } catch (toml::parse_error const& error) {
        auto const line = error.source().begin.line;
        fail(path, line > 0 ? text(":", line) : "", ": ", error.what());
    }
    return std::move(reader.settings);
}

} // namespace kiln::core
