// A model as its file has it, in terms that suit every format. Readers make one, and rules lower its nodes.
#pragma once

#include <kiln/sdk/graph.h>

#include <map>
#include <optional>

namespace kiln::parsers {

/// Memory that stays valid while `owner` has a copy.
struct Bytes {
    Span<char> span;
    std::shared_ptr<void const> owner;

    template <typename Container>
    static Bytes adopt(Container container) {
        auto const held = std::make_shared<Container const>(std::move(container));
        return {{reinterpret_cast<char const*>(held->data()), held->size() * sizeof(*held->data())}, held};
    }
};

struct Tensor {
    Type type = Type::kFloat32;
    Ints shape;
    Bytes elements;
    /// The file's type, when Kiln lacks it. Integers are then widened to `type`; the rest have no elements.
    std::string foreignType;
    bool hasElements = true;
};

/// Fails for a negative length, and where the count is too large to mean anything.
int64_t elementCount(Ints const& shape);
/// Checks the size of `elements`, and copies them only if they are not aligned.
Tensor makeTensor(Type type, Ints shape, Bytes elements);

template <typename Numbers>
Tensor tensorOfNumbers(Type type, Ints shape, Numbers const& numbers) {
    std::vector<char> elements(numbers.size() * sizeOf(type));
    int64_t index = 0;
    for (auto const number : numbers) {
        storeElement(elements.data(), type, index++, number);
    }
    return makeTensor(type, std::move(shape), Bytes::adopt(std::move(elements)));
}

/// Of subgraphs and function calls.
constexpr int kMaxDepth = 64;

struct SourceGraph;

/// A single value is a list of one.
struct SourceAttribute {
    Ints integers;
    Reals reals;
    std::vector<std::string> strings;
    std::optional<Tensor> tensor;
    std::shared_ptr<SourceGraph const> graph;
    /// In a function: the attribute of the caller that this one stands for.
    std::string reference;
};

using SourceAttributes = std::map<std::string, SourceAttribute>;
using Names = std::vector<std::string>;

struct SourceNode {
    std::string name;
    std::string domain;
    std::string type;
    /// An empty name is an absent optional input or output.
    Names inputs;
    Names outputs;
    SourceAttributes attributes;
    /// The names of a Caffe layer's blobs.
    Names weights;

    /// "Type", or "domain.Type".
    std::string qualifiedType() const { return domain.empty() ? type : domain + "." + type; }
};

struct SourceLength {
    /// Negative when it varies. Lengths with one symbol are equal.
    int64_t value = -1;
    std::string symbol;
};

struct SourceInput {
    std::string name;
    Type type = Type::kFloat32;
    std::optional<std::vector<SourceLength>> shape;
    /// What it is, when it is no tensor of a type that Kiln has.
    std::string foreignType;
    /// The model works on it as [N, spatial..., C].
    bool channelsLast = false;
};

/// Every name is defined once. The nodes may be in any order.
struct SourceGraph {
    std::vector<SourceInput> inputs;
    std::map<std::string, Tensor> constants;
    std::vector<SourceNode> nodes;
    Names outputs;
    /// Constants that become inputs when the caller gives their shapes.
    std::vector<SourceInput> optionalInputs;
    /// The outputs whose declared types Kiln lacks, with those types.
    std::map<std::string, std::string> foreignOutputs;
};

/// Versions by domain.
using Opsets = std::map<std::string, int64_t>;

struct SourceFunction {
    SourceGraph body;
    Opsets opsets;
    SourceAttributes defaults;
};

struct Model {
    SourceGraph graph;
    Opsets opsets;
    /// By qualified type.
    std::map<std::string, SourceFunction> functions;
    /// For a tensor that the file writes several times: the name of its last version.
    std::map<std::string, std::string> lastVersions;
};

/// Its inputs, and what its subgraphs take from the graphs around them.
Names namesRead(SourceNode const& node);
/// The nodes that `wanted` need, each after those that it reads, and otherwise in the file's order.
std::vector<SourceNode const*> runningOrder(SourceGraph const& graph, Names const& wanted);
/// The tensors that no node reads.
Names unreadTensors(SourceGraph const& graph);

} // namespace kiln::parsers
