// What the case tables in cases/ are written with.
#pragma once

#include "tools/conformance/runner.h"

#include <functional>

namespace kiln::test {

struct Bounds {
    double low = -1;
    double high = 1;
};

/// How an input lies in memory when it reaches the node under test.
enum class Lying {
    kLinear,
    kChannelsLast,
    kTransposed,
    /// Rows are 3 elements longer and start at element 1, so nothing is aligned.
    kMisaligned,
    /// The middle third of each row, like K in a packed QKV.
    kPitched,
    /// Every second element of each row, backwards.
    kReversed,
};

/// A graph around the nodes under test, and its input data. In a 16-bit build, float32 inputs and outputs pass
/// through a copy, so that the nodes meet 16-bit ports as they do inside a model.
class Scene {
public:
    /// The start of the copies' names.
    static constexpr char const* kStage = "stage";

    Scene(Host const& host, std::string const& precision);

    Graph const& graph() const { return mGraph; }

    /// A length that changes between runs.
    Dim varying(int64_t min, int64_t opt, int64_t max);
    Value input(Shape const& shape, Lying lying = Lying::kLinear) { return input(Type::kFloat32, shape, {}, lying); }
    Value input(Type type, Shape shape, Bounds bounds = {}, Lying lying = Lying::kLinear);
    /// An input with these contents, which keeps its type in every build.
    Value given(HostTensor const& tensor);
    Value weights(Ints const& shape, Type type = Type::kFloat32, Bounds bounds = {});
    /// A copy in the context's own memory, which a tactic may overwrite.
    Value staged(Value value) const;

    /// Adds a node, and makes its outputs the graph's.
    template <typename Schema>
    void test(Schema const& schema, Values const& inputs) {
        for (Value const value : mGraph.addNode(schema, inputs).outputs()) {
            output(value);
        }
    }
    void output(Value value);

    /// For outputs that the reference cannot predict: gives what is wrong with one, or "".
    std::function<std::string(HostTensor const&)> judge;

    ShapeRanges profile() const;
    /// The inputs of each run. The last two have the same shapes, so that recorded launches are replayed.
    std::vector<Tensors> runs() const;

private:
    struct Source {
        Value value;
        Bounds bounds;
        /// Empty for random contents.
        std::vector<char> contents;
    };
    struct Length {
        Dim symbol;
        DimRange range;
        int64_t opt;
    };

    HostTensor random(Type type, Ints const& shape, Bounds bounds, uint64_t seed) const;
    Ints dimsAt(Value input, int64_t (*pick)(Length const&)) const;

    TestGraph mGraph;
    Type mStorage;
    std::vector<Source> mSources;
    std::vector<Length> mLengths;
    uint64_t mWeightSeed = 1000;
};

/// A program that applies `opcodes` in turn to input 0. One with two operands takes the next input as its second.
Program chain(std::vector<Opcode> const& opcodes, Type type = Type::kFloat32);

enum class Precisions { kFp32, kFp32AndFp16, kAll };

struct Case {
    /// Letters, digits and underscores.
    std::string name;
    std::function<void(Scene&)> build;
    Precisions precisions = Precisions::kFp32AndFp16;
};

/// Every case, by the op that it tests.
std::map<std::string, std::vector<Case>>& casesByOp();

/// A static one adds its rows to casesByOp().
struct CaseTable {
    CaseTable(char const* op, std::vector<Case> const& cases);
};

} // namespace kiln::test
