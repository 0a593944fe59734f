// JSON objects whose members are checked as they are read.
#pragma once

#include <kiln/sdk/dim.h>
#include <nlohmann/json.hpp>

#include <optional>
#include <set>

namespace kiln::parsers::checkpoint {

/// A member that is null counts as absent. Getters without a default fail for an absent one.
class JsonObject {
public:
    /// `label` names the text in errors.
    static JsonObject parse(Span<char> json, std::string label);
    static JsonObject read(std::string const& path);

    std::vector<std::string> keys() const;
    bool has(std::string const& key) { return find(key) != nullptr; }
    /// Also true for a null member.
    bool mentions(std::string const& key) const { return mMembers.contains(key); }

    /// From 1 to 2^24, so that products of two cannot overflow.
    int64_t count(std::string const& key, std::optional<int64_t> otherwise = {}, int64_t least = 1);
    /// Above zero.
    double number(std::string const& key, std::optional<double> otherwise = {});
    bool flag(std::string const& key, bool otherwise = false);
    std::string word(std::string const& key, std::optional<std::string> const& otherwise = {});
    std::vector<std::string> words(std::string const& key);
    /// None is negative.
    Ints sizes(std::string const& key);
    JsonObject object(std::string const& key);

    [[noreturn]] void refuse(std::string const& key, std::string const& expected) const;
    /// Fails if it has a member that nothing has asked for, other than those that are `harmless`.
    void refuseUnread(std::vector<std::string> const& harmless = {}) const;

private:
    JsonObject(nlohmann::json members, std::string label);

    nlohmann::json const* find(std::string const& key);
    nlohmann::json const& get(std::string const& key, bool (nlohmann::json::*isRightKind)() const noexcept,
                              char const* expected);

    nlohmann::json mMembers;
    std::string mLabel;
    std::set<std::string> mRead;
};

} // namespace kiln::parsers::checkpoint
