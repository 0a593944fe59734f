#include "parsers/checkpoint/json.h"

#include "parsers/common/files.h"

namespace kiln::parsers::checkpoint {

using nlohmann::json;

JsonObject::JsonObject(json members, std::string label) : mMembers(std::move(members)), mLabel(std::move(label)) {}

JsonObject JsonObject::parse(Span<char> contents, std::string label) {
    json members;
    try {
        // The library copies and prints by recursion.
        members = json::parse(contents.begin(), contents.end(), [&](int depth, json::parse_event_t, json&) {
            if (depth > kMaxDepth) {
                fail(label, " nests more than ", kMaxDepth, " levels");
            }
            return true;
        });
    } catch (json::parse_error const& error) {
        // The library's own words quote bytes that may be no text.
        fail(label, " is not valid JSON, at byte ", error.byte);
    } catch (json::out_of_range const&) {
        fail(label, " has a number that is too large");
    }
    if (!members.is_object()) {
        fail(label, " is no JSON object");
    }
    return {std::move(members), std::move(label)};
}

JsonObject JsonObject::read(std::string const& path) {
    Bytes const file = mapFile(path);
    refuseLfsPointer(file.span, path);
    return parse(file.span, "'" + path + "'");
}

std::vector<std::string> JsonObject::keys() const {
    std::vector<std::string> names;
    for (auto const& member : mMembers.items()) {
        names.push_back(member.key());
    }
    return names;
}

json const* JsonObject::find(std::string const& key) {
    mRead.insert(key);
    auto const member = mMembers.find(key);
    return member == mMembers.end() || member->is_null() ? nullptr : &*member;
}

json const& JsonObject::get(std::string const& key, bool (json::*isRightKind)() const noexcept, char const* expected) {
    json const* const member = find(key);
    if (member == nullptr || !(member->*isRightKind)()) {
        refuse(key, expected);
    }
    return *member;
}

int64_t JsonObject::count(std::string const& key, std::optional<int64_t> otherwise, int64_t least) {
    constexpr int64_t kMost = 1 << 24;
    if (otherwise && !has(key)) {
        return *otherwise;
    }
    auto const found = get(key, &json::is_number_integer, "a whole number").get<int64_t>();
    if (found < least || found > kMost) {
        refuse(key, text("from ", least, " to ", kMost));
    }
    return found;
}

double JsonObject::number(std::string const& key, std::optional<double> otherwise) {
    double const found = otherwise && !has(key) ? *otherwise : get(key, &json::is_number, "a number").get<double>();
    if (found <= 0) {
        refuse(key, "above 0");
    }
    return found;
}

bool JsonObject::flag(std::string const& key, bool otherwise) {
    return has(key) ? get(key, &json::is_boolean, "true or false").get<bool>() : otherwise;
}

std::string JsonObject::word(std::string const& key, std::optional<std::string> const& otherwise) {
    return otherwise && !has(key) ? *otherwise : get(key, &json::is_string, "a string").get<std::string>();
}

std::vector<std::string> JsonObject::words(std::string const& key) {
    json const& list = get(key, &json::is_array, "a list");
    if (!std::all_of(list.begin(), list.end(), [](json const& item) { return item.is_string(); })) {
        refuse(key, "a list of strings");
    }
    return list.get<std::vector<std::string>>();
}

Ints JsonObject::sizes(std::string const& key) {
    json const& list = get(key, &json::is_array, "a list");
    auto const isSize = [](json const& item) { return item.is_number_unsigned() && item.get<int64_t>() >= 0; };
    if (!std::all_of(list.begin(), list.end(), isSize)) {
        refuse(key, "a list of sizes");
    }
    return list.get<Ints>();
}

JsonObject JsonObject::object(std::string const& key) {
    return {get(key, &json::is_object, "an object"), text("'", key, "' of ", mLabel)};
}

void JsonObject::refuse(std::string const& key, std::string const& expected) const {
    fail("in ", mLabel, ", '", key, "' is ",
         mentions(key) ? mMembers.at(key).dump(-1, ' ', true).substr(0, 200) : "missing", "; it must be ", expected);
}

void JsonObject::refuseUnread(std::vector<std::string> const& harmless) const {
    std::vector<std::string> unknown = keys();
    std::erase_if(unknown, [&](std::string const& key) {
        return mRead.contains(key) || mMembers.at(key).is_null() || std::ranges::count(harmless, key) > 0;
    });
    if (!unknown.empty()) {
        fail(mLabel, " has the settings ", unknown,
             ", which Kiln does not know; remove them only if they do not change what the model computes");
    }
}

} // namespace kiln::parsers::checkpoint
