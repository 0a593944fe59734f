// Ordering a graph, replacing its values and removing what falls out of use.
#include "core/graph/graph.h"

#include <kiln/abi/inner_values.h>
#include <kiln/abi/macro.h>
#include <kiln/abi/magnitudes.h>
#include <kiln/abi/moments.h>
#include <kiln/abi/subgraphs.h>

#include <algorithm>
#include <array>

namespace kiln::core {
namespace {

enum class Mark : uint8_t { kUnseen, kEntered, kFinished };

/// In pages, so that a short walk costs little and one over a huge graph stays within the cache.
class Marks {
public:
    Mark& operator[](NodeImpl const& node) { return mPages[node.id / kPageSize][node.id % kPageSize]; }

private:
    static constexpr size_t kPageSize = 512;

    std::unordered_map<size_t, std::array<Mark, kPageSize>> mPages;
};

class InnerValues final : public VInnerValues {
public:
    void mark(ValueInfo const& value) noexcept override { implOf(&value).isInner = true; }
    bool isMarked(ValueInfo const& value) const noexcept override { return implOf(&value).isInner; }
};

bool isUsed(ValueInfo const* value) { return value->isOutput || !value->users.empty(); }

/// Frees the weights that a fold has superseded, and names the producer that may now be idle.
void noteDisuse(ValueImpl& value, std::vector<NodeImpl*>& suspects) {
    if (isUsed(&value) || value.isInput) {
        return;
    }
    if (value.producer != nullptr) {
        suspects.push_back(&implOf(value.producer));
    } else if (!value.hasElements) {
        value.blob.reset();
        value.data = nullptr;
    }
}

void checkInterchangeable(ValueInfo const& old, ValueInfo const& replacement) {
    auto const mayBeEqual = [](Dim left, Dim right) { return isEqual(left, right) != 0; };
    if (old.type != replacement.type || !std::ranges::equal(old.shape, replacement.shape, mayBeEqual)) {
        fail("tensor '", old.name, "', ", old.type, " ", old.shape, ", cannot be replaced by one that is ",
             replacement.type, " ", replacement.shape);
    }
}

} // namespace

std::vector<NodeImpl*> GraphImpl::orderFor(Span<ValueInfo const*> values,
                                           std::function<bool(ValueInfo const&)> const& isGiven) {
    std::vector<NodeImpl*> order;
    Marks marks;
    // A stack of our own: chains of nodes are far longer than the call stack allows.
    std::vector<std::pair<NodeImpl*, size_t>> path;
    auto const enter = [&](NodeImpl* node) {
        if (Mark& mark = marks[*node]; mark == Mark::kUnseen) {
            mark = Mark::kEntered;
            path.emplace_back(node, 0);
        } else if (mark == Mark::kEntered) {
            fail(labelOf(*node), " depends on its own output");
        }
    };
    auto const enterProducer = [&](ValueInfo const* value) {
        if (value->producer != nullptr && !(isGiven && isGiven(*value))) {
            enter(&implOf(value->producer));
        }
    };
    for (ValueInfo const* value : values) {
        enterProducer(value);
        while (!path.empty()) {
            NodeImpl* const node = path.back().first;
            size_t const next = path.back().second++;
            if (next < node->inputs.size()) {
                enterProducer(node->inputs[next]);
            } else if (next < node->inputs.size() + node->binders.size()) {
                enter(node->binders[next - node->inputs.size()]);
            } else {
                marks[*node] = Mark::kFinished;
                order.push_back(node);
                path.pop_back();
            }
        }
    }
    return order;
}

std::vector<NodeImpl*> GraphImpl::runningOrder() const {
    std::vector<ValueInfo const*> values;
    std::ranges::transform(mOutputs, std::back_inserter(values), &GraphOutput::value);
    for (size_t index = 0; !mBinders.empty() && index < mRequirements.size(); ++index) {
        for (Atom const* symbol : symbolsOf(mRequirements[index].condition)) {
            if (auto const binder = mBinders.find(symbol); binder != mBinders.end() && !binder->second->isRemoved) {
                values.push_back(binder->second->outputs[0]);
            }
        }
    }
    return orderFor(values);
}

std::vector<ValueInfo const*> GraphImpl::computedValues() const {
    std::vector<ValueInfo const*> values = mInputs;
    for (NodeImpl const* node : runningOrder()) {
        values.insert(values.end(), node->outputs.begin(), node->outputs.end());
    }
    return values;
}

void GraphImpl::clearOutputs() {
    for (GraphOutput const& output : std::exchange(mOutputs, {})) {
        implOf(output.value).isOutput = false;
        implOf(output.value).outputNumbers.clear();
    }
    mOutputNames.clear();
}

void* GraphImpl::queryInterface(char const* id, uint32_t version) noexcept {
    if (std::strcmp(id, kSubgraphId) == 0 && version == 1) {
        return isSubgraph() ? static_cast<VGraph*>(this) : nullptr;
    }
    if (std::string_view(id).starts_with(kMacroId)) {
        VOp const* const op = findOp(id + std::strlen(kMacroId));
        return op != nullptr ? const_cast<VOp*>(op)->queryInterface(kMacroId, version) : nullptr;
    }
    static InnerValues innerValues;
    if (std::strcmp(id, kInnerValuesId) == 0 && version == 1) {
        return static_cast<VInnerValues*>(&innerValues);
    }
    if (std::strcmp(id, kMomentsId) == 0 && version == 1) {
        return mMoments;
    }
    if (std::strcmp(id, kMagnitudesId) == 0 && version == 1) {
        return mMagnitudes;
    }
    return std::strcmp(id, kRangesId) == 0 && version == 1 ? mRanges : nullptr;
}

Span<NodeInfo const*> GraphImpl::nodes() const noexcept {
    // A cycle is reported by the build, which has a place for errors.
    Checked ignored;
    std::vector<NodeImpl*> const order = guard(ignored, [this] { return runningOrder(); });
    mOrder.assign(order.begin(), order.end());
    return mOrder;
}

bool GraphImpl::replace(ValueInfo const* old, ValueInfo const* replacement, VErrorSink& error) noexcept {
    return guard(error, [&] {
        ValueImpl& from = member(old);
        ValueImpl& to = member(replacement);
        checkInterchangeable(from, to);
        if (&from == &to) {
            return true;
        }
        Few<NodeInfo const*> const users = std::exchange(from.ownUsers, {});
        Few<uint32_t> const ports = std::exchange(from.userPorts, {});
        from.users = {};
        for (size_t use = 0; use < users.size(); ++use) {
            NodeImpl& user = implOf(users[use]);
            if (user.id < mFirstNewNode && &user != to.producer) {
                user.ownInputs[ports[use]] = replacement;
            }
            user.joinUsers(ports[use]);
        }
        if (std::exchange(from.isOutput, false)) {
            to.isOutput = true;
            for (size_t const number : std::exchange(from.outputNumbers, {})) {
                mOutputs[number].value = replacement;
                to.outputNumbers.push_back(number);
            }
        }
        if (from.hasStorage) {
            setStorage(&to, from.storage);
        }
        to.isInner |= from.isInner;
        if (to.id >= mFirstNewValue) {
            to.rename(from.ownName);
        }
        mReplaced.push_back(&from);
        return true;
    });
}

void GraphImpl::beginRewrite() {
    mFirstNewNode = mNodes.size();
    mFirstNewValue = mValues.size();
    mReplaced.clear();
}

void GraphImpl::removeIfUnused(NodeImpl& node, std::vector<NodeImpl*>& suspects) {
    if (node.isRemoved || node.dependents > 0 || std::ranges::any_of(node.outputs, isUsed)) {
        return;
    }
    node.isRemoved = true;
    --mFamily->nodeCount;
    for (uint32_t port = 0; port < node.inputs.size(); ++port) {
        node.leaveUsers(port);
        noteDisuse(implOf(node.inputs[port]), suspects);
    }
    for (NodeImpl* binder : node.binders) {
        --binder->dependents;
        suspects.push_back(binder);
    }
}

std::vector<NodeImpl*> GraphImpl::endRewrite() {
    std::vector<NodeImpl*> suspects;
    for (ValueImpl* value : mReplaced) {
        noteDisuse(*value, suspects);
    }
    for (size_t id = std::exchange(mFirstNewValue, SIZE_MAX); id < mValues.size(); ++id) {
        noteDisuse(mValues[id], suspects);
    }
    while (!suspects.empty()) {
        NodeImpl* const node = suspects.back();
        suspects.pop_back();
        removeIfUnused(*node, suspects);
    }
    std::vector<NodeImpl*> added;
    for (size_t id = std::exchange(mFirstNewNode, SIZE_MAX); id < mNodes.size(); ++id) {
        if (!mNodes[id].isRemoved) {
            added.push_back(&mNodes[id]);
        }
    }
    return added;
}

} // namespace kiln::core
