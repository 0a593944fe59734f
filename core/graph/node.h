// The values and nodes behind ValueInfo and NodeInfo.
#pragma once

#include "core/graph/blob.h"

#include <kiln/abi/layer.h>
#include <kiln/sdk/graph.h>

#include <boost/container/small_vector.hpp>

#include <optional>

namespace kiln::core {

class GraphImpl;

/// Inside its owner while it is short: a walk over a huge graph is bound by cache misses.
template <typename Item>
using Few = boost::container::small_vector<Item, 2>;

struct ValueImpl : ValueInfo {
    GraphImpl* graph = nullptr;
    size_t id = 0;
    std::string ownName;
    Shape ownShape;
    Shape ownElements;
    Few<NodeInfo const*> ownUsers;
    /// Which of each user's inputs it is.
    Few<uint32_t> userPorts;
    Blob blob;
    /// Which of the graph's outputs it is.
    std::vector<size_t> outputNumbers;
    /// See VInnerValues.
    bool isInner = false;

    void rename(std::string newName);
    /// Also gives it data, when they are all constant.
    void setElements(Shape newElements);
    void dropElements();
    size_t constantBytes() const { return static_cast<size_t>(toInt(volume(shape))) * sizeOf(type); }
};

struct NodeImpl : NodeInfo {
    size_t id = 0;
    VOp const* definition = nullptr;
    std::string ownName;
    /// The name that was asked for, before it was made unique.
    std::string stem;
    Few<ValueInfo const*> ownInputs;
    Few<ValueInfo const*> ownOutputs;
    std::vector<OwnedAttribute> ownAttributes;
    std::vector<Attribute> attributeViews;
    Shape ownSymbols;
    std::vector<GraphImpl*> subgraphs;
    /// The nodes whose symbols its attributes use. They must run first.
    std::vector<NodeImpl*> binders;
    size_t dependents = 0;
    bool isRemoved = false;
    /// Where it stands among each input's users, so that leaving takes no search.
    Few<uint32_t> userPositions;

    void joinUsers(uint32_t port);
    void leaveUsers(uint32_t port);
};

// Core owns every value and node, and hands out read-only views of them.
inline ValueImpl& implOf(ValueInfo const* value) {
    return const_cast<ValueImpl&>(*static_cast<ValueImpl const*>(value));
}
inline NodeImpl& implOf(NodeInfo const* node) { return const_cast<NodeImpl&>(*static_cast<NodeImpl const*>(node)); }

/// "node 'name' (op)", for messages.
std::string labelOf(NodeInfo const& node);
/// Tells a node by what rewrites and copies keep of it: its op, and the name that it asked for.
std::string lastingKeyOf(NodeInfo const& node);
/// The Dims among a node's attributes.
Shape attributeDims(NodeInfo const& node);

/// An item for some of the values of one graph. It is ordered like them, which a hash table would scatter.
template <typename Item>
class ValueMap {
public:
    Item& operator[](ValueInfo const* value) {
        size_t const id = implOf(value).id;
        mItems.resize(std::max(mItems.size(), id + 1));
        return mItems[id] ? *mItems[id] : mItems[id].emplace();
    }
    /// Null when it has none.
    Item const* find(ValueInfo const* value) const {
        size_t const id = implOf(value).id;
        return id < mItems.size() && mItems[id] ? &*mItems[id] : nullptr;
    }
    Item const& at(ValueInfo const* value) const { return mItems.at(implOf(value).id).value(); }
    void erase(ValueInfo const* value) { mItems.at(implOf(value).id).reset(); }

private:
    std::vector<std::optional<Item>> mItems;
};

} // namespace kiln::core
