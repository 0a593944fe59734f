#include "core/loader/config.h"

#include <toml++/toml.h>

#include <filesystem>
#include <sstream>

namespace kiln::core {
namespace {

using enum OptionKind;

bool fits(toml::node const& item, OptionKind kind) {
    switch (kind) {
    case kInteger: return item.is_integer();
    case kFlag: return item.is_boolean();
    case kNumber:
    case kNumbers: return item.is_number();
    default: return item.is_string();
    }
}

char const* expectation(OptionKind kind) {
    constexpr char const* kWords[] = {"a string",      "a path in quotes",  "a whole number",  "a number",
                                      "true or false", "a list of strings", "a list of paths", "a list of numbers"};
    return kWords[static_cast<int>(kind)];
}

class ConfigReader {
public:
    ConfigReader(std::string const& path, ConfigSchema const& schema, bool skipsUnknown)
        : mPath(path), mSchema(schema), mSkipsUnknown(skipsUnknown) {}

    Settings read(toml::table const& table, std::string const& prefix = "") const {
        Settings settings;
        for (auto const& [name, node] : table) {
            std::string const key = prefix + std::string(name.str());
            if (auto const known = mSchema.options.find(key); known != mSchema.options.end()) {
                settings[key] = valueText(key, known->second, node);
            } else if (node.is_table() && isTable(key)) {
                settings.merge(read(*node.as_table(), key + "."));
            } else if (!mSkipsUnknown && !(node.is_table() && mSchema.unreadTables.contains(key))) {
                refuse(key, node);
            }
        }
        return settings;
    }

private:
    std::string placeOf(toml::node const& node) const { return text(mPath, ":", node.source().begin.line, ": "); }

    bool isTable(std::string const& key) const {
        auto const next = mSchema.options.lower_bound(key + ".");
        return mSchema.tables.contains(key) || (next != mSchema.options.end() && next->first.starts_with(key + "."));
    }

    [[noreturn]] void refuse(std::string const& key, toml::node const& node) const {
        if (isTable(key)) {
            fail(placeOf(node), "'", key, "' must be a table");
        }
        std::set<std::string> valid = node.is_table() ? mSchema.tables : std::set<std::string>();
        for (auto const& [option, kind] : mSchema.options) {
            valid.insert(node.is_table() ? option.substr(0, option.rfind('.')) : option);
        }
        // A key that was written below the wrong heading is nearest to itself.
        std::string const name = key.substr(key.rfind('.') + 1);
        std::string const nearest = valid.contains(name) ? name : nearestOf(valid, key);
        fail(placeOf(node), "unknown key '", key, "'; the nearest valid one is '", nearest, "'",
             nearest == name ? ", above the first table" : "");
    }

    std::string itemText(std::string const& key, OptionKind kind, toml::node const& item) const {
        if (!fits(item, kind)) {
            fail(placeOf(item), "'", key, "' must be ", expectation(kind));
        }
        if (!item.is_string()) {
            std::ostringstream printed;
            // With no flags, a number comes out in decimal however it was written.
            printed << toml::toml_formatter(item, toml::format_flags::none);
            return printed.str();
        }
        std::string const& given = item.as_string()->get();
        return kind == kPath || kind == kPaths ? (std::filesystem::path(mPath).parent_path() / given).string() : given;
    }

    std::string valueText(std::string const& key, OptionKind kind, toml::node const& node) const {
        if (kind < kTexts || !node.is_array()) {
            return itemText(key, kind, node);
        }
        std::string joined;
        for (toml::node const& item : *node.as_array()) {
            joined += (joined.empty() ? "" : "\n") + itemText(key, kind, item);
        }
        return joined;
    }

    std::string const& mPath;
    ConfigSchema const& mSchema;
    bool mSkipsUnknown;
};

} // namespace

struct ConfigFile::Document {
    toml::table root;
};

ConfigFile::ConfigFile(std::string path) : mPath(std::move(path)) {
    try {
        mDocument = std::make_shared<Document>(Document{toml::parse_file(mPath)});
    } catch (toml::parse_error const& error) {
        auto const line = error.source().begin.line;
        fail(mPath, line > 0 ? text(":", line) : "", ": ", error.what());
    }
}

Settings ConfigFile::skim() const { return ConfigReader(mPath, {builtInOptions()}, true).read(mDocument->root); }

Settings ConfigFile::read(ConfigSchema const& schema) const {
    return ConfigReader(mPath, schema, false).read(mDocument->root);
}

std::vector<std::string> ConfigFile::tableNames() const {
    std::vector<std::string> names;
    for (auto const& [name, node] : mDocument->root) {
        if (node.is_table()) {
            names.emplace_back(name.str());
        }
    }
    return names;
}

} // namespace kiln::core
