#include "parsers/common/model.h"

#include <algorithm>
#include <set>
#include <unordered_map>

namespace kiln::parsers {

namespace {

/// What a subgraph takes from the graphs around it.
Names freeNames(SourceGraph const& graph) {
    std::set<std::string> names(graph.outputs.begin(), graph.outputs.end());
    for (SourceNode const& node : graph.nodes) {
        Names const read = namesRead(node);
        names.insert(read.begin(), read.end());
    }
    for (SourceNode const& node : graph.nodes) {
        for (std::string const& output : node.outputs) {
            names.erase(output);
        }
    }
    for (SourceInput const& input : graph.inputs) {
        names.erase(input.name);
    }
    std::erase_if(names, [&](std::string const& name) { return graph.constants.contains(name); });
    return {names.begin(), names.end()};
}

/// A depth-first walk with a stack of its own, since a chain of nodes may be very long.
class Walk {
public:
    explicit Walk(SourceGraph const& graph) : mNodes(graph.nodes), mStates(graph.nodes.size(), State::kNew) {
        for (size_t index = 0; index < mNodes.size(); ++index) {
            for (std::string const& output : mNodes[index].outputs) {
                if (!output.empty() && !mProducers.emplace(output, index).second) {
                    fail("the tensor '", output, "' is written twice, the second time by node '", mNodes[index].name,
                         "'");
                }
            }
        }
    }

    void reach(Names names) {
        std::vector<std::pair<SourceNode const*, Names>> path{{nullptr, std::move(names)}};
        while (!path.empty()) {
            auto& [node, unread] = path.back();
            if (unread.empty()) {
                if (node != nullptr) {
                    mStates[node - mNodes.data()] = State::kDone;
                    order.push_back(node);
                }
                path.pop_back();
                continue;
            }
            auto const producer = mProducers.find(unread.back());
            unread.pop_back();
            if (producer == mProducers.end() || mStates[producer->second] == State::kDone) {
                continue;
            }
            if (std::exchange(mStates[producer->second], State::kOpen) == State::kOpen) {
                fail("the graph has a cycle through the tensor '", std::string(producer->first), "'");
            }
            path.emplace_back(&mNodes[producer->second], namesRead(mNodes[producer->second]));
        }
    }

    std::vector<SourceNode const*> order;

private:
    enum class State { kNew, kOpen, kDone };

    std::vector<SourceNode> const& mNodes;
    std::vector<State> mStates;
    std::unordered_map<std::string_view, size_t> mProducers;
};

} // namespace

int64_t elementCount(Ints const& shape) {
    int64_t const count = volume(toShape(shape), 0, shape.size()).value;
    if (std::ranges::any_of(shape, [](int64_t length) { return length < 0; }) || count > INT64_MAX / 16) {
        fail(shape, " is not a possible shape");
    }
    return count;
}

Tensor makeTensor(Type type, Ints shape, Bytes elements) {
    size_t const size = elementCount(shape) * sizeOf(type);
    if (elements.span.size() != size) {
        fail("a ", type, " tensor of shape ", shape, " needs ", size, " bytes, but has ", elements.span.size());
    }
    bool const isRawBool = type == Type::kBool;
    if (isRawBool || reinterpret_cast<uintptr_t>(elements.span.data()) % sizeOf(type) != 0) {
        std::vector<char> copy(elements.span.begin(), elements.span.end());
        std::ranges::replace_if(copy, [&](char byte) { return isRawBool && byte != 0; }, 1);
        elements = Bytes::adopt(std::move(copy));
    }
    return {type, std::move(shape), std::move(elements)};
}

Names namesRead(SourceNode const& node) {
    Names names = node.inputs;
    for (auto const& [name, attribute] : node.attributes) {
        if (attribute.graph) {
            Names const captured = freeNames(*attribute.graph);
            names.insert(names.end(), captured.begin(), captured.end());
        }
    }
    return names;
}

std::vector<SourceNode const*> runningOrder(SourceGraph const& graph, Names const& wanted) {
    Walk needed(graph);
    needed.reach(wanted);
    std::ranges::sort(needed.order);
    Walk sorted(graph);
    for (SourceNode const* node : needed.order) {
        sorted.reach(node->outputs);
    }
    return sorted.order;
}

Names unreadTensors(SourceGraph const& graph) {
    std::set<std::string> read;
    for (SourceNode const& node : graph.nodes) {
        read.insert(node.inputs.begin(), node.inputs.end());
    }
    Names unread;
    for (SourceNode const& node : graph.nodes) {
        std::ranges::copy_if(node.outputs, std::back_inserter(unread),
                             [&](std::string const& name) { return !read.contains(name); });
    }
    return unread;
}

} // namespace kiln::parsers
