// Reading models, for programs that link libkiln_parsers. See abi/parser.h for the contracts.
#pragma once

#include <kiln/abi/parser.h>
#include <kiln/sdk/graph.h>

#include <map>

namespace kiln {

/// A client that declines and ignores everything, to override in part.
class ParseClient : public VParseClient {
public:
    virtual ~ParseClient() = default;

    bool inputValue(ValueInfo const& /*input*/, VByteSink& /*elements*/) noexcept override { return false; }
    bool addCustomNode(CustomNode const& /*node*/, VGraph& /*graph*/, ValueInfo const** /*outputs*/,
                       VErrorSink& /*error*/) noexcept override {
        return false;
    }
    void tensor(char const* /*name*/, ValueInfo const* /*value*/) noexcept override {}
    void problem(ParseProblem const& /*problem*/) noexcept override {}
    void warn(char const* /*message*/) noexcept override {}
};

/// A ParseRequest that owns its lists.
struct ParseOptions {
    ModelFormat format = ModelFormat::kDetect;
    std::string path;
    Span<char> bytes;
    std::string weightsPath;
    Span<char> weightsBytes;
    /// By input name.
    std::map<std::string, Shape> shapes;
    /// The inputs among `shapes` that have InputShape::channelsFirst.
    std::vector<std::string> channelsFirst;
    Dim batch;
    std::vector<std::string> outputs;
    std::vector<std::string> extraOutputs;
    VParseClient* client = nullptr;
    bool bindsInt64AsInt32 = false;
    bool roundsWeightsToHalf = false;
    size_t* nodeCount = nullptr;
    bool overridesShapes = false;
    std::vector<std::string> overriddenTypes;
    VByteSink* int4Tensors = nullptr;
    std::map<std::string, Span<char>> initializers;
};

inline void parseModel(ParseOptions const& options, VGraph& graph) {
    auto const pointersTo = [](std::vector<std::string> const& names) {
        std::vector<char const*> pointers;
        for (std::string const& name : names) {
            pointers.push_back(name.c_str());
        }
        return pointers;
    };
    std::vector<InputShape> shapes;
    for (auto const& input : options.shapes) {
        shapes.push_back({input.first.c_str(), input.second, false});
        for (std::string const& name : options.channelsFirst) {
            shapes.back().channelsFirst = shapes.back().channelsFirst || name == input.first;
        }
    }
    std::vector<char const*> const outputs = pointersTo(options.outputs);
    std::vector<char const*> const extraOutputs = pointersTo(options.extraOutputs);
    std::vector<char const*> const overriddenTypes = pointersTo(options.overriddenTypes);
    std::vector<GivenInitializer> initializers;
    for (auto const& given : options.initializers) {
        initializers.push_back({given.first.c_str(), given.second});
    }
    ParseRequest const request = {sizeof(ParseRequest),
                                  options.format,
                                  {options.path.c_str(), options.bytes},
                                  {options.weightsPath.c_str(), options.weightsBytes},
                                  shapes,
                                  options.batch,
                                  outputs,
                                  extraOutputs,
                                  options.client,
                                  options.bindsInt64AsInt32,
                                  options.roundsWeightsToHalf,
                                  options.nodeCount,
                                  options.overridesShapes,
                                  overriddenTypes,
                                  options.int4Tensors,
                                  initializers};
    Checked checked;
    checked(kilnParseModel(&request, &graph, &checked));
}

} // namespace kiln
