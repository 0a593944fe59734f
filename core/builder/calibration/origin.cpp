#include "core/builder/calibration/origin.h"

#include "core/calibration_cache/digest.h"
#include "core/version.h"

#include <algorithm>
#include <functional>
#include <map>

namespace kiln::core {
namespace {

/// Smaller constants are mostly a parser's own, and may change with a release or a shape.
constexpr int64_t kLeastWeights = 16;

void addLengths(Span<Dim> dims, Digest& digest) {
    digest.add(dims.size());
    for (Dim const dim : dims) {
        digest.add(dim.isConstant() ? static_cast<uint64_t>(dim.value) : UINT64_MAX);
    }
}

/// A value's digest covers all that it is computed from, but no name, order of nodes or choice of precision.
class GraphDigest {
public:
    GraphDigest(GraphImpl const& graph, std::set<std::string>& weights) : mWeights(weights) {
        for (size_t index = 0; index < graph.inputs().size(); ++index) {
            mValues[graph.inputs()[index]] = index;
        }
        for (NodeImpl const* node : graph.runningOrder()) {
            uint64_t const digest = digestOf(*node);
            mTotal += digest;
            for (size_t index = 0; index < node->outputs.size(); ++index) {
                mValues[node->outputs[index]] = digest + index;
            }
        }
        for (size_t index = 0; graph.isSubgraph() && index < graph.outputs().size(); ++index) {
            mTotal += Digest().add(index).add(digestOf(*graph.outputs()[index].value)).number();
        }
    }

    uint64_t total() const { return mTotal; }

private:
    uint64_t digestOf(ValueInfo const& value) {
        if (uint64_t const* const known = mValues.find(&value)) {
            return *known;
        }
        Digest digest;
        digest.write(value.data, implOf(&value).constantBytes());
        if (isFloat(value.type) && toInt(volume(value.shape)) >= kLeastWeights) {
            mWeights.insert(digest.hex());
        }
        addLengths(value.shape, digest);
        return mValues[&value] = digest.number();
    }

    uint64_t digestOf(NodeInfo const& node) {
        Digest digest;
        digest.add(node.op);
        for (ValueInfo const* input : node.inputs) {
            digest.add(digestOf(*input));
        }
        for (Attribute const& attribute : node.attributes) {
            add(attribute, digest.add(attribute.name));
        }
        return digest.number();
    }

    void add(Attribute const& attribute, Digest& digest) {
        switch (attribute.kind) {
        case AttributeKind::kDims: return addLengths(itemsOf<Dim>(attribute, attribute.kind), digest);
        case AttributeKind::kReals: return digest.write(attribute.data, attribute.count * sizeof(double));
        case AttributeKind::kBytes: return digest.write(attribute.data, attribute.count);
        case AttributeKind::kProgram: return digest.write(attribute.data, attribute.count * sizeof(Instruction));
        case AttributeKind::kGraph: break;
        }
        auto const& subgraph = *static_cast<GraphImpl*>(itemsOf<VGraph*>(attribute, attribute.kind)[0]);
        digest.add(GraphDigest(subgraph, mWeights).total());
    }

    std::set<std::string>& mWeights;
    ValueMap<uint64_t> mValues;
    uint64_t mTotal = 0;
};

/// What each floating tensor is computed from, as a set: other shapes add and drop nodes that only move data.
class Ancestry {
public:
    explicit Ancestry(GraphImpl const& graph) {
        // A release spells layers in its own way, and other types or formats at the inputs add conversions.
        Digest spelling;
        spelling.add(KILN_VERSION);
        for (ValueInfo const* input : graph.inputs()) {
            spelling.add(toText(input->type)).add(input->shape.size());
            mSets[input] = {true};
        }
        mSpelling = spelling.number();
        for (NodeImpl const* node : graph.runningOrder()) {
            add(*node);
        }
    }

    std::set<std::string> records;

private:
    /// By the index of a source. The first stands for the network's inputs.
    using Set = std::vector<bool>;

    static bool isModels(std::string_view name) { return !name.empty() && name.find_first_of("#[") == name.npos; }

    void insert(Set& set, uint64_t source, bool isLasting) {
        auto const [entry, isNew] = mIndices.try_emplace({source, isLasting}, mSources.size());
        if (isNew) {
            mSources.push_back(entry->first);
        }
        set.resize(mSources.size());
        set[entry->second] = true;
    }

    Set const& setOf(ValueInfo const& value) {
        bool const isNew = mSets.find(&value) == nullptr;
        Set& set = mSets[&value];
        if (isNew && value.data != nullptr) {
            std::string_view const bytes(static_cast<char const*>(value.data), implOf(&value).constantBytes());
            uint64_t const contents = Digest().add(bytes).number();
            // Padding and masks bring zeros of their own.
            if (bytes.find_first_not_of('\0') != bytes.npos) {
                insert(set, contents, false);
            }
            if (isModels(value.name)) {
                insert(set, contents, true);
            }
        }
        return set;
    }

    void add(NodeInfo const& node) {
        Set set(1);
        // The scale of an 8-bit input or output comes from the cache itself.
        bool const isConversion = std::string_view(node.op).ends_with("quantize");
        for (ValueInfo const* input : node.inputs) {
            if (isFloat(input->type) && (!isConversion || input == node.inputs[0])) {
                Set const& more = setOf(*input);
                set.resize(mSources.size());
                std::transform(more.begin(), more.end(), set.begin(), set.begin(), std::logical_or());
            }
        }
        for (Attribute const& attribute : node.attributes) {
            if (set[0] && attribute.kind == AttributeKind::kProgram) {
                for (Instruction const& step : itemsOf<Instruction>(attribute, attribute.kind)) {
                    if (isFloat(step.type) && step.opcode != Opcode::kInput && step.opcode != Opcode::kCast) {
                        Digest digest;
                        digest.add(static_cast<uint64_t>(step.opcode)).write(&step.real, sizeof step.real);
                        insert(set, digest.number(), false);
                    }
                }
            }
        }
        for (ValueInfo const* output : node.outputs) {
            mSets[output] = set;
            if (isFloat(output->type) && isModels(output->name)) {
                record(output->name, set);
            }
        }
    }

    void record(char const* tensor, Set const& set) {
        uint64_t spelled = 0;
        uint64_t lasting = 0;
        for (size_t index = 1; index < set.size(); ++index) {
            (mSources[index].second ? lasting : spelled) += set[index] ? mSources[index].first : 0;
        }
        records.insert(text(Digest().add(tensor).add(mSpelling).hex(), " ", Digest().add(spelled).hex()));
        if (lasting != 0) {
            records.insert(text(Digest().add(tensor).hex(), " ", Digest().add(lasting).hex()));
        }
    }

    uint64_t mSpelling = 0;
    /// Each is a digest, and whether it is of one of the model's own constants, which every release sees alike.
    std::vector<std::pair<uint64_t, bool>> mSources{{}};
    std::map<std::pair<uint64_t, bool>, size_t> mIndices;
    ValueMap<Set> mSets;
};

/// The records of an Ancestry, by their first word. The others are under the empty word.
std::map<std::string, std::set<std::string>> byTensor(std::set<std::string> const& records) {
    std::map<std::string, std::set<std::string>> groups;
    for (std::string const& record : records) {
        groups[record.substr(0, record.find(' ') + 1)].insert(record);
    }
    return groups;
}

std::string signatureOf(Bench const& bench) {
    Digest digest;
    // The TensorRT classes, which leave notes, do not make quite the graph that a parser alone does.
    digest.add(KILN_VERSION).add(bench.request.notes.empty() ? 0U : 1U);
    auto const add = [&](char const* name, ValueInfo const& value) {
        addLengths(value.shape, digest.add(name).add(toText(value.type)));
    };
    for (ValueInfo const* input : bench.source.inputs()) {
        add(input->name, *input);
    }
    for (GraphOutput const& output : bench.source.outputs()) {
        add(output.name, *output.value);
    }
    return digest.hex();
}

std::string dataOf(Bench const& bench, VCalibrationOrigin& describer) {
    Digest digest;
    Checked checked;
    checked(describer.describeData(digest, checked));
    // Shape inputs get their optimum. Everything else comes from the data, whatever the profile.
    for (InputRange const& range : bench.profile.ranges) {
        auto const isFed = [&](ValueInfo const* input) {
            return !input->hasElements && std::string_view(input->name) == range.input;
        };
        if (std::ranges::none_of(bench.source.inputs(), isFed)) {
            digest.add(text(range.opt));
        }
    }
    return digest.hex();
}

} // namespace

VCalibrationOrigin* describerOf(VCalibrationSource& source) {
    return static_cast<VCalibrationOrigin*>(source.queryInterface(kCalibrationOriginId, 1));
}

Origin originOf(Bench const& bench) {
    Origin origin{.signature = signatureOf(bench)};
    origin.network = Digest().add(GraphDigest(bench.source, origin.weights).total()).hex();
    origin.weights.merge(Ancestry(bench.source).records);
    if (VCalibrationOrigin* const describer = describerOf(*bench.request.calibration)) {
        origin.data = bench.request.calibration->hasData() ? dataOf(bench, *describer) : "";
        Checked checked;
        origin.pictures = checked(describer->pictureSettings(checked));
    }
    return origin;
}

std::string conflictBetween(Origin const& recorded, Origin const& current) {
    auto before = byTensor(recorded.weights);
    auto now = byTensor(current.weights);
    // A network with fewer or more layers at its end keeps the ranges of the tensors that both have.
    if (!std::ranges::includes(before[""], now[""]) && !std::ranges::includes(now[""], before[""])) {
        return "was made with other weights";
    }
    before.erase("");
    auto const differs = [&](auto const& entry) {
        return now.contains(entry.first) && now[entry.first] != entry.second;
    };
    if ((recorded.signature == current.signature && recorded.network != current.network) ||
        std::ranges::any_of(before, differs)) {
        return "was made with other layers or constants";
    }
    if (!recorded.pictures.empty() && !current.pictures.empty() && recorded.pictures != current.pictures) {
        return text("was made from pictures with ", recorded.pictures, ", not with ", current.pictures);
    }
    return "";
}

} // namespace kiln::core
