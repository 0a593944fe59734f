// Between an op's schema, a plain struct, and the attribute list that crosses the boundary.
//
// A schema has a static op(), and a fields() that names each member. A member is a bool, an integer, an
// enum, a Dim, a double, Ints, a Shape, Reals, a std::string, a Program or a VGraph*. Members at their
// default are left out, so a field can be added without older tactics declining the nodes that lack it.
#pragma once

#include <kiln/abi/graph.h>
#include <kiln/sdk/dim.h>
#include <kiln/sdk/program.h>

namespace kiln {

using Reals = std::vector<double>;

/// Thrown for an attribute that the schema lacks. A tactic or rewrite that lets it escape declines.
class UnknownAttribute : public Error {
public:
    using Error::Error;
};

/// An attribute that owns its items.
struct OwnedAttribute {
    std::string name;
    AttributeKind kind;
    size_t count;
    std::vector<char> bytes;

    Attribute view() const { return {name.c_str(), kind, bytes.data(), count}; }
};

inline size_t itemSize(AttributeKind kind) {
    static constexpr size_t kSizes[] = {sizeof(Dim), sizeof(double), 1, sizeof(Instruction), sizeof(void*)};
    return kSizes[static_cast<int>(kind)];
}

inline OwnedAttribute own(Attribute const& attribute) {
    auto const* const first = static_cast<char const*>(attribute.data);
    return {
        attribute.name, attribute.kind, attribute.count, {first, first + attribute.count * itemSize(attribute.kind)}};
}

template <typename Item>
Span<Item> itemsOf(Attribute const& attribute, AttributeKind kind) {
    if (attribute.kind != kind) {
        fail("attribute '", attribute.name, "' is of the wrong kind");
    }
    return {static_cast<Item const*>(attribute.data), attribute.count};
}

namespace detail {

template <typename Member>
using IfIntegral = typename std::enable_if<std::is_integral<Member>::value || std::is_enum<Member>::value>::type;

struct AttributeWriter {
    std::vector<OwnedAttribute> written;

    void put(char const* name, AttributeKind kind, void const* data, size_t count) {
        written.push_back(own({name, kind, data, count}));
    }
    template <typename Member, typename = IfIntegral<Member>>
    void operator()(char const* name, Member member) {
        (*this)(name, Dim(static_cast<int64_t>(member)));
    }
    void operator()(char const* name, Dim member) { put(name, AttributeKind::kDims, &member, 1); }
    void operator()(char const* name, Shape const& member) {
        put(name, AttributeKind::kDims, member.data(), member.size());
    }
    void operator()(char const* name, Ints const& member) { (*this)(name, toShape(member)); }
    void operator()(char const* name, double member) { put(name, AttributeKind::kReals, &member, 1); }
    void operator()(char const* name, Reals const& member) {
        put(name, AttributeKind::kReals, member.data(), member.size());
    }
    void operator()(char const* name, std::string const& member) {
        put(name, AttributeKind::kBytes, member.data(), member.size());
    }
    void operator()(char const* name, Program const& member) {
        put(name, AttributeKind::kProgram, member.data(), member.size());
    }
    void operator()(char const* name, VGraph* member) {
        put(name, AttributeKind::kGraph, static_cast<void const*>(&member), 1);
    }
};

template <typename Item>
Item onlyItem(Attribute const& attribute, AttributeKind kind) {
    if (attribute.count != 1) {
        fail("attribute '", attribute.name, "' has ", attribute.count, " values instead of one");
    }
    return itemsOf<Item>(attribute, kind)[0];
}

template <typename Container>
void assignItems(Attribute const& attribute, AttributeKind kind, Container& member) {
    auto const items = itemsOf<typename Container::value_type>(attribute, kind);
    member.assign(items.begin(), items.end());
}

inline void read(Attribute const& from, Dim& to) { to = onlyItem<Dim>(from, AttributeKind::kDims); }
inline void read(Attribute const& from, Shape& to) { assignItems(from, AttributeKind::kDims, to); }
inline void read(Attribute const& from, Ints& to) { to = toInts(itemsOf<Dim>(from, AttributeKind::kDims)); }
inline void read(Attribute const& from, double& to) { to = onlyItem<double>(from, AttributeKind::kReals); }
inline void read(Attribute const& from, Reals& to) { assignItems(from, AttributeKind::kReals, to); }
inline void read(Attribute const& from, std::string& to) { assignItems(from, AttributeKind::kBytes, to); }
inline void read(Attribute const& from, Program& to) { assignItems(from, AttributeKind::kProgram, to); }
inline void read(Attribute const& from, VGraph*& to) { to = onlyItem<VGraph*>(from, AttributeKind::kGraph); }
template <typename Member, typename = IfIntegral<Member>>
void read(Attribute const& from, Member& to) {
    to = static_cast<Member>(toInt(onlyItem<Dim>(from, AttributeKind::kDims)));
}

struct AttributeReader {
    Attribute const& attribute;
    bool found;

    template <typename Member>
    void operator()(char const* name, Member& member) {
        if (std::strcmp(name, attribute.name) == 0) {
            read(attribute, member);
            found = true;
        }
    }
};

} // namespace detail

template <typename Schema>
std::vector<OwnedAttribute> writeAttributes(Schema schema) {
    detail::AttributeWriter given;
    detail::AttributeWriter defaults;
    schema.fields(given);
    Schema().fields(defaults);
    std::vector<OwnedAttribute> differing;
    for (size_t index = 0; index < given.written.size(); ++index) {
        if (given.written[index].bytes != defaults.written[index].bytes) {
            differing.push_back(std::move(given.written[index]));
        }
    }
    return differing;
}

template <typename Schema>
Schema readAttributes(Span<Attribute> attributes) {
    Schema schema;
    for (Attribute const& attribute : attributes) {
        detail::AttributeReader reader{attribute, false};
        schema.fields(reader);
        if (!reader.found) {
            throw UnknownAttribute(text("op '", Schema::op(), "' has no attribute '", attribute.name, "'"));
        }
    }
    return schema;
}

} // namespace kiln
