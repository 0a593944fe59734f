// From a model file to a plan or an engine.
#pragma once

#include "tools/lib/driver/building/profile.h"
#include "tools/lib/driver/tensor_files/conversion.h"

namespace kiln::driver {

/// A model file and how to read it.
struct Model {
    std::string path;
    std::string weightsPath;
    /// Tensors to give instead of the model's own outputs.
    Strings outputs;
    /// Tensors that stay in FP32 at any precision, with the nodes that make and use them.
    Strings keptInFp32;
    StatedProfiles profiles;
    /// The inputs that the engine is for. They fix the axes that `profiles` leave out, and one that decides a rank
    /// or an attribute is bound to its value.
    Arrays inputs;
    /// When there are any, they are read instead of the file.
    Span<char> bytes;
    /// The engine is only tuned for the shapes of `inputs`, and takes others too.
    bool inputsAreHints = false;
    bool hasPictureInputs = false;
};

/// Takes the keys "weights", "output", "keep-fp32", "shape" and "values".
Model modelFromSettings(Workbench const& bench, std::string path);
bool isPlanFile(std::string const& path);

struct NamedValue {
    std::string name;
    Value value;
};

struct ParsedModel {
    Owned<VGraph> graph;
    /// The tensors of the model's top graph, under its own names.
    std::vector<NamedValue> tensors;
    /// The graph is only right for the values that `Model::inputs` gave these.
    Strings boundInputs;
};

ParsedModel parse(Workbench const& bench, Model const& model, Strings const& extraOutputs = {});

/// `settings` win over the workbench's.
void buildPlan(Workbench const& bench, Model const& model, VGraph const& graph, VByteSink& plan,
               Settings const& settings = {});
Owned<VEngine> buildEngine(Workbench const& bench, Model const& model, ParsedModel parsed,
                           Settings const& settings = {});

} // namespace kiln::driver
