// Kiln's parser is the judge. All nodes are offered to it, in groups as large as can be; those that it refuses are left
// out, and the groups are formed anew until it reads them all.
#include "tools/onnxruntime/partition.h"

#include "tools/onnxruntime/values.h"

#include <kiln/sdk/parser.h>

#include <set>

namespace kiln::ort {
namespace {

/// A piece is one protobuf message, and those end at 2 GiB.
constexpr size_t kPieceWeightBytes = size_t{3} << 29;
/// Earlier releases do not give a fused node the values that only its subgraphs read.
constexpr int kPassesCapturedValues = 28;

/// Positions in the graph's list of nodes.
using Group = std::vector<size_t>;

struct Link {
    ValueInfo const* value = nullptr;
    std::optional<size_t> producer;
    Group readers;
    bool isOutput = false;
};

/// By position in the piece.
using Refusals = std::map<size_t, std::string>;

class Client final : public ParseClient {
public:
    void problem(ParseProblem const& problem) noexcept override {
        if (problem.index >= 0) {
            refusals.emplace(problem.index, problem.message);
        }
    }

    Refusals refusals;
};

size_t weightBytesOf(Node const* node) {
    size_t bytes = 0;
    for (ValueInfo const* value : valuesReadBy(node)) {
        if (isConstant(value)) {
            bytes += get<size_t>(getTensorSizeInBytes, get<Value const*>(valueInfoGetInitializerValue, value));
        }
    }
    return bytes;
}

/// Why a value cannot pass between Kiln and ONNX Runtime. Empty if it can.
std::string obstacleTo(ValueInfo const* value) {
    TensorInfo const* const tensor = tensorInfoOf(value);
    if (tensor == nullptr) {
        return text("'", nameOf(value), "' is no tensor");
    }
    if (parsers::onnx::DataType const type = parsers::onnx::dataType(elementTypeOf(tensor)); !type.isNative()) {
        return text("'", nameOf(value), "' holds ", type.name);
    }
    return shapeOf(tensor).size() > kMaxRank ? text("'", nameOf(value), "' has more than ", kMaxRank, " axes") : "";
}

class Partition {
public:
    Partition(Graph const* graph, Workshop const& workshop)
        : mGraph(graph), mWorkshop(workshop), mNodes(graphNodes(graph)), mLinksRead(mNodes.size()),
          mLinksWritten(mNodes.size()), mWeightBytes(mNodes.size()) {
        for (size_t node = 0; node < mNodes.size(); ++node) {
            link(node);
            screen(node);
        }
        for (ValueInfo const* output : graphOutputs(graph)) {
            linkOf(output).isOutput = true;
        }
    }

    std::vector<Nodes> settle() {
        for (;;) {
            size_t const leftBefore = mLeft.size();
            std::vector<Group> const groups = formGroups();
            std::ranges::for_each(groups, [&](Group const& group) { checkBorder(group); });
            // Parsing takes far longer, so it waits until the borders hold.
            for (size_t index = 0; mLeft.size() == leftBefore && index < groups.size(); ++index) {
                offerToParser(groups[index]);
            }
            if (mLeft.size() == leftBefore) {
                std::vector<Nodes> taken;
                std::ranges::transform(groups, std::back_inserter(taken),
                                       [&](Group const& group) { return nodesOf(group); });
                return taken;
            }
        }
    }

    void warn() const {
        for (auto const& [name, lengths] : driver::fixedLengths(mWorkshop.statedProfiles())) {
            if (!mLinks.contains(name)) {
                mWorkshop.bench().log(Severity::kWarning,
                                      text("the model has no input '", name, "', so its shape has no effect"));
            }
        }
        std::map<std::string, std::pair<size_t, std::string>> byType;
        for (auto const& [node, reason] : mLeft) {
            if (!reason.empty()) {
                ++byType.try_emplace(get<char const*>(nodeGetOperatorType, mNodes[node]), 0, reason)
                      .first->second.first;
            }
        }
        std::string list;
        for (auto const& [type, found] : byType) {
            list += text("\n  ", found.first, " ", type, ": ", found.second);
        }
        if (!list.empty()) {
            mWorkshop.bench().log(Severity::kWarning, "kiln leaves to ONNX Runtime:" + list);
        }
    }

private:
    Link& linkOf(ValueInfo const* value) { return mLinks.try_emplace(nameOf(value), Link{value}).first->second; }

    void link(size_t node) {
        for (ValueInfo const* value : valuesReadBy(mNodes[node])) {
            if (!isConstant(value)) {
                mLinksRead[node].emplace_back(&linkOf(value))->readers.push_back(node);
            }
        }
        for (ValueInfo const* value : valuesWrittenBy(mNodes[node])) {
            mLinksWritten[node].emplace_back(&linkOf(value))->producer = node;
        }
    }

    void screen(size_t node) {
        if (char const* const provider = get<char const*>(nodeGetEpName, mNodes[node]);
            provider != nullptr && *provider != '\0') {
            mLeft[node] = "";
            return;
        }
        try {
            checkWritable(mNodes[node]);
            mWeightBytes[node] = weightBytesOf(mNodes[node]);
        } catch (Error const& error) {
            mLeft[node] = error.what();
        }
    }

    /// In stage N, ONNX Runtime runs all that it can, and then Kiln does.
    std::vector<Group> formGroups() const {
        std::vector<size_t> stages(mNodes.size());
        std::map<size_t, Group> byStage;
        for (size_t node = 0; node < mNodes.size(); ++node) {
            for (Link const* link : mLinksRead[node]) {
                if (link->producer) {
                    bool const leavesKiln = mLeft.contains(node) && !mLeft.contains(*link->producer);
                    stages[node] = std::max(stages[node], stages[*link->producer] + (leavesKiln ? 1 : 0));
                }
            }
            if (!mLeft.contains(node)) {
                byStage[stages[node]].push_back(node);
            }
        }
        std::vector<Group> groups;
        for (auto const& [stage, nodes] : byStage) {
            size_t bytes = 0;
            for (size_t const node : nodes) {
                bytes += mWeightBytes[node];
                if (node == nodes.front() || bytes > kPieceWeightBytes) {
                    groups.emplace_back();
                    bytes = mWeightBytes[node];
                }
                groups.back().push_back(node);
            }
        }
        return groups;
    }

    static bool holds(Group const& group, size_t node) { return std::ranges::binary_search(group, node); }

    static bool leaves(Link const& link, Group const& group) {
        return link.isOutput || !std::ranges::all_of(link.readers, [&](size_t node) { return holds(group, node); });
    }

    Nodes nodesOf(Group const& group) const {
        Nodes nodes;
        std::ranges::transform(group, std::back_inserter(nodes), [&](size_t node) { return mNodes[node]; });
        return nodes;
    }

    bool isOnlyCaptured(Link const& link, Group const& group) const {
        return std::ranges::none_of(link.readers, [&](size_t node) {
            return holds(group, node) && std::ranges::count(nodeInputs(mNodes[node]), nameOf(link.value), nameOf) > 0;
        });
    }

    void checkBorder(Group const& group) {
        auto const checkLink = [&](size_t node, Link const& link) {
            if (std::string const obstacle = obstacleTo(link.value); !obstacle.empty()) {
                mLeft.try_emplace(node, obstacle);
            }
        };
        for (size_t const node : group) {
            for (Link const* link : mLinksRead[node]) {
                if (!link->producer || !holds(group, *link->producer)) {
                    checkLink(node, *link);
                    if (release < kPassesCapturedValues && isOnlyCaptured(*link, group)) {
                        mLeft.try_emplace(node, text("only its subgraphs read '", nameOf(link->value),
                                                     "', which needs ONNX Runtime 1.", kPassesCapturedValues));
                    }
                }
            }
            for (Link const* link : mLinksWritten[node]) {
                if (leaves(*link, group)) {
                    checkLink(node, *link);
                }
            }
        }
    }

    Piece pieceOf(Group const& group) const {
        ValueInfos outputs;
        for (size_t const node : group) {
            for (Link const* link : mLinksWritten[node]) {
                if (leaves(*link, group)) {
                    outputs.push_back(link->value);
                }
            }
        }
        return {mGraph, nodesOf(group), outputs};
    }

    void offerToParser(Group const& group) {
        for (auto const& [position, reason] : mOffered.insert(group).second ? judge(pieceOf(group)) : Refusals()) {
            mLeft[group.at(position)] = reason;
        }
    }

    /// Where ONNX Runtime does not know how many axes an input has, any number will do that the parser takes.
    Refusals judge(Piece const& piece) const {
        Refusals latest;
        for (size_t const guess : {2, 4, 3, 1, 0, 5}) {
            Refusals const refusals = parse(piece, guess);
            if (refusals.empty() || piece.hasRanks()) {
                return refusals;
            }
            latest = latest.empty() || refusals.begin()->first > latest.begin()->first ? refusals : latest;
        }
        return latest;
    }

    Refusals parse(Piece const& piece, size_t guessedRank) const {
        Client client;
        ParseOptions options;
        options.client = &client;
        for (auto const& [name, lengths] : driver::fixedLengths(mWorkshop.optionsFor(piece.inputNames()).profiles)) {
            options.shapes[name] = toShape(lengths);
        }
        for (ValueInfo const* input : piece.inputs) {
            if (!hasRank(tensorInfoOf(input))) {
                options.shapes.try_emplace(nameOf(input), guessedRank, -1);
            }
        }
        try {
            std::string const model = piece.model();
            options.bytes = model;
            parseModel(options, *mWorkshop.bench().host().createGraph());
        } catch (Error const& error) {
            // An error that names no node is one of all.
            for (size_t position = client.refusals.empty() ? piece.nodes.size() : 0; position > 0; --position) {
                client.refusals[position - 1] = error.what();
            }
        }
        return client.refusals;
    }

    Graph const* mGraph;
    Workshop const& mWorkshop;
    Nodes mNodes;
    std::map<std::string, Link> mLinks;
    std::vector<std::vector<Link*>> mLinksRead;
    std::vector<std::vector<Link*>> mLinksWritten;
    std::vector<size_t> mWeightBytes;
    /// The nodes that Kiln does not take, each with the reason. That is empty for one of an earlier provider.
    std::map<size_t, std::string> mLeft;
    /// One that the parser has refused loses a node, and never comes again.
    std::set<Group> mOffered;
};

} // namespace

std::vector<Nodes> groupsFor(Graph const* graph, Workshop const& workshop) {
    Partition partition(graph, workshop);
    std::vector<Nodes> groups = partition.settle();
    partition.warn();
    return groups;
}

} // namespace kiln::ort
