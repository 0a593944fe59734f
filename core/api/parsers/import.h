// What the three parser classes share: one parse, from a model to a network's layers.
#pragma once

#include "core/api/common/handover.h"
#include "core/api/common/reporter.h"

#include <kiln/sdk/parser.h>

namespace kiln::api {

/// Looks nodes without a rule up in the plugin registry.
class ModelImport : public ParseClient, private VByteSink {
public:
    struct Problem {
        ProblemKind kind;
        int64_t node;
        std::string type;
        std::string message;
        std::string name;
    };

    ModelImport(INetworkDefinition& network, ModelFormat format, std::string pluginNamespace = "");

    /// A symbol for an implicit batch, else 0.
    Dim batch() const;
    /// Gives the tensors by the model's names.
    std::map<std::string, ITensor*> run();

    ParseOptions options;
    /// Of a parse that failed.
    std::vector<Problem> problems;

protected:
    bool addCustomNode(CustomNode const& node, VGraph& graph, ValueInfo const** outputs,
                       VErrorSink& error) noexcept override;
    void addPlugin(CustomNode const& node, Graph const& graph, IPluginV2 const& plugin, ValueInfo const** outputs);

    std::string const mNamespace;

private:
    Reparse reparser() const;
    /// Takes the name of an int4 input or output.
    void write(void const* name, size_t length) noexcept override {
        mInt4Tensors.emplace_back(static_cast<char const*>(name), length);
    }
    void tensor(char const* name, ValueInfo const* value) noexcept override { mTensors[name] = value; }
    void problem(ParseProblem const& problem) noexcept override {
        problems.push_back({problem.kind, problem.index, problem.type, problem.message, problem.node});
    }
    void warn(char const* message) noexcept override { mImporter.logger().log(ILogger::Severity::kWARNING, message); }

    INetworkDefinition& mNetwork;
    VImporter& mImporter;
    Owned<VGraph> mGraph;
    std::map<std::string, Value> mTensors;
    std::vector<std::string> mInt4Tensors;
};

/// Whether a Caffe or UFF model's weights are to be rounded to FP16.
bool roundsToHalf(DataType weightType);

} // namespace kiln::api
