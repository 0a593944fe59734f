// What the API keeps in a plan beside the engine: the line "kiln.tensorrt", a 64-bit length, that many bytes of CBOR,
// and then the source graph of a refittable engine. The API's enums are stored by name. A reader skips the keys that it
// does not know, so the version only rises for a change that an older release must not overlook.
#pragma once

#include "core/api/common/codings.h"

#include <map>

namespace kiln::api {

struct TensorNote {
    std::string name;
    TensorFormat format = TensorFormat::kLINEAR;
    /// Before padding; 0 for kLINEAR.
    int64_t channels = 0;
    /// Core has a binding of this name. False for an output that was only marked for shapes.
    bool isBound = true;
    /// An input that is no shape input, and yet lies in host memory.
    bool isStaged = false;
    /// A shape input that the layers read as data, too.
    bool isAlsoData = false;
    bool isBroadcast = false;
    /// For an output marked for shapes. Each element is the shape of an empty output of its own.
    bool isShapeOutput = false;
    Ints shapeOutputLengths;
    Type shapeOutputType = Type::kInt32;
    /// For the output of a cache update: the input whose address it may share.
    std::string aliasedInput;
    /// Unless it is plain, core's binding has bytes. See halvedAxisOf.
    Coding coding = Coding::kPlain;
    int64_t halvedAxis = -1;
};

/// From an input's lengths, with any implicit batch, to those of core's binding.
Ints boundLengths(TensorNote const& note, Ints const& lengths);

/// An element e of a shape output is the shape [0, max(e, 0), max(-e, 0)] of the output with this name.
std::string elementOutputName(std::string const& tensor, int64_t element);

/// The floating value that an INT8 input with a range stands for.
std::string dequantizedInputName(std::string const& input);

/// A tensor that was marked for debugging is an output of this name.
std::string debugOutputName(std::string const& tensor);

struct WeightsNote {
    /// In the source graph, where no other constant has this name.
    std::string constant;
    std::string layer;
    WeightsRole role = WeightsRole::kANY;
    /// "" when it has none.
    std::string name;
    Type type = Type::kFloat32;
    int64_t count = 0;
    /// As the program gives them. `type` is that of the constant.
    Coding coding = Coding::kPlain;
    /// They cannot be refitted, and even a stripped plan has them.
    bool staysInPlan = false;
};

/// Enough to make a V2 plugin again.
struct PluginNote {
    std::string type;
    std::string version;
    std::string space;
    std::string state;
};

/// With the settings, the plugins and the source graph, enough to build an engine again without timing.
struct Recipe {
    std::string backend;
    /// For each profile: the least, tuned and largest shape by input, and the tactic and variant by step.
    std::vector<std::map<std::string, std::vector<Ints>>> shapes;
    std::vector<std::map<std::string, std::vector<std::string>>> choices;
    std::map<std::string, double> ranges;
    /// They say what else timing decided, such as the fusions that gave way to their parts.
    std::map<std::string, std::string> settings;
};

struct EngineNotes {
    std::string name = "Unnamed Network 0";
    /// 0 for an explicit batch.
    int64_t maxBatchSize = 0;
    ProfilingVerbosity verbosity = ProfilingVerbosity::kDETAILED;
    HardwareCompatibilityLevel hardware = HardwareCompatibilityLevel::kNONE;
    /// Inputs, then outputs. Empty for a plan that the API did not build.
    std::vector<TensorNote> tensors;
    std::vector<std::string> debugTensors;
    bool showsUnfusedTensors = false;
    /// By layer name.
    std::map<std::string, std::string> metadata;

    // The rest is for refitting, and empty in other engines.
    std::map<std::string, std::string> settings;
    std::vector<WeightsNote> weights;
    std::vector<PluginNote> plugins;
    Span<char> sourceGraph;

    // These are empty unless the engine comes from a stripped plan, and has had no refit yet.
    /// The constants that hold placeholders, in order.
    std::vector<std::string> missing;
    Recipe recipe;
};

std::string writeNotes(EngineNotes const& notes);
/// The source graph borrows from `bytes`. Those of another program give the defaults.
EngineNotes readNotes(Span<char> bytes);

} // namespace kiln::api
