// kiln/abi/parser.h: what a program can ask of the parsers that the command does not.
#include "tests/support/support.h"
#include "tests/support/wire.h"

#include <kiln/ops/pointwise.h>
#include <kiln/sdk/parser.h>
#include <kiln/sdk/plugin.h>

namespace kiln::test {
namespace {

std::string onnxNode(std::string const& domain, std::string const& type, std::string const& input,
                     std::string const& output, std::string const& more = "") {
    return field(1, field(1, input) + field(2, output) + field(4, type) + field(7, domain) + more);
}

/// From x [2] to y.
std::string onnxModel(std::string const& nodes, int type = kOnnxFloat) {
    std::string const input = field(1, "x") + field(2, field(1, field(1, type) + field(2, field(1, field(1, 2)))));
    return field(1, 8) + field(7, nodes + field(11, input) + field(12, field(1, "y"))) + field(8, field(2, 18));
}

std::string const kTripled =
    onnxModel(onnxNode("example", "Times", "x", "y", field(5, field(1, "factor") + field(3, 3))));

Value times(Graph const& graph, Value input, Span<Attribute> attributes) {
    auto const factor = static_cast<double>(toInt(itemsOf<Dim>(attributes[0], AttributeKind::kDims)[0]));
    return ops::compute(graph, Opcode::kMultiply, {input, graph.scalar(factor, Type::kFloat32)});
}

class Client : public ParseClient {
public:
    bool addCustomNode(CustomNode const& node, VGraph& graph, ValueInfo const** outputs,
                       VErrorSink& error) noexcept override {
        offered.push_back(text(node.domain, ".", node.type, " with ", node.weights.size(), " weights"));
        return std::string(node.type) == "Times" && guard(error, [&] {
                   outputs[0] = times(graph, node.inputs[0], node.attributes).info();
                   return true;
               });
    }
    void tensor(char const* name, ValueInfo const* value) noexcept override { tensors[name] = value; }
    void problem(ParseProblem const& problem) noexcept override { problems.emplace_back(problem.index, problem.kind); }

    std::vector<std::string> offered;
    std::map<std::string, Value> tensors;
    std::vector<std::pair<int64_t, ProblemKind>> problems;
};

TEST(Parser, AClientSuppliesANode) {
    TestGraph const graph;
    Client client;
    parseModel({.bytes = kTripled, .client = &client}, graph.raw());
    EXPECT_TRUE(isClose(run(graph, {{"x", floatsOf({2}, {1, -2})}}).at("y"), floatsOf({2}, {3, -6})));
    EXPECT_EQ(client.offered, std::vector<std::string>{"example.Times with 0 weights"});
}

class TimesOp final : public Op {
public:
    void infer(Node node, Inference result) const override { result.output(node.input().type(), node.input().shape()); }
    bool hasReference() const override { return false; }
    void reference(Node /*node*/, Run /*run*/) const override {}
    Values expand(Node node, Graph const& graph) const override {
        return {times(graph, node.input(), node.info()->attributes)};
    }
};

KILN_REGISTER(registry) { registry.addOp<TimesOp>("example.Times"); }

TEST(Parser, APluginSuppliesANodeByItsName) {
    Host const host;
    Checked checked;
    checked(host.raw().install({sizeof(PluginDescriptor), kAbiMajor, kAbiMinor, "times", &detail::Registration::runAll},
                               checked));
    TestGraph const graph(host);
    parseModel({.bytes = kTripled}, graph.raw());
    EXPECT_TRUE(isClose(Runner(graph, {}, host).run({{"x", floatsOf({2}, {1, -2})}}).at("y"), floatsOf({2}, {3, -6})));
}

TEST(Parser, ProblemsComeOneByOne) {
    auto const problemsOf = [](std::string const& model) {
        Client client;
        EXPECT_THROW(parseModel({.bytes = model, .client = &client}, TestGraph().raw()), Error);
        return client.problems;
    };
    using enum ProblemKind;
    using Problems = decltype(Client::problems);
    EXPECT_EQ(problemsOf(onnxModel(onnxNode("", "Odd", "x", "a") + onnxNode("", "Neg", "a", "b") +
                                   onnxNode("", "Odder", "b", "y"))),
              (Problems{{0, kUnsupportedNode}, {2, kUnsupportedNode}}));
    EXPECT_EQ(problemsOf(onnxModel(onnxNode("", "Add", "x", "y"))), (Problems{{0, kInvalidNode}}));
    EXPECT_EQ(problemsOf(onnxModel("")), (Problems{{-1, kInvalidGraph}}));
    EXPECT_EQ(problemsOf(kTripled.substr(0, 20)), (Problems{{-1, kUnreadable}}));
}

TEST(Parser, Int64IsBoundAsInt32AndKeptInside) {
    TestGraph const graph;
    std::string const model = onnxModel(
        onnxNode("", "Mul", "x", "a", field(1, "x")) + onnxNode("", "Div", "a", "y", field(1, "x")), kOnnxInt64);
    parseModel({.bytes = model, .bindsInt64AsInt32 = true}, graph.raw());
    HostTensor const x = integersOf(Type::kInt32, {2}, {100000, -3});
    EXPECT_TRUE(isClose(run(graph, {{"x", x}}), {{"y", x}}));
    TestGraph const withSquares;
    parseModel({.bytes = model, .extraOutputs = {"a"}, .bindsInt64AsInt32 = true}, withSquares.raw());
    EXPECT_TRUE(failsWith("does not fit in INT32", [&] { run(withSquares, {{"x", x}}); }));
}

TEST(Parser, CaffeTakesABatchOffersItsLayersAndNamesItsBlobs) {
    std::string const net = R"(input: "x" input_shape { dim: 10 dim: 1 }
        layer { name: "gain" type: "Scale" bottom: "x" top: "y" }
        layer { name: "more" type: "Times" bottom: "y" top: "y" times_param { factor: 2 } })";
    std::string const weights = field(100, field(1, "gain") + field(7, field(5, floatBytes({0.1F}))));
    TestGraph const graph;
    Client client;
    parseModel({.bytes = net,
                .weightsBytes = weights,
                .batch = graph.symbol("n"),
                .client = &client,
                .roundsWeightsToHalf = true},
               graph.raw());
    EXPECT_EQ(client.offered, (std::vector<std::string>{".Scale with 1 weights", ".Times with 0 weights"}));
    EXPECT_EQ(client.tensors.size(), 2U);
    EXPECT_EQ(client.tensors.at("x").shape(), (Shape{graph.symbol("n"), 1}));
    EXPECT_EQ(client.tensors.at("y").info(), graph.raw().outputs()[0].value);
    EXPECT_TRUE(isClose(run(graph, {{"x", floatsOf({1, 1}, {1})}}).at("y"), floatsOf({1, 1}, {0.199951171875}), 0));
}

TEST(Parser, UffInputsMayHaveTheirChannelsFirst) {
    std::string const nodes =
        field(2, field(1, "x") + field(3, "Input")) + field(2, field(1, "y") + field(2, "x") + field(3, "Flatten"));
    std::string const model = field(1, 1) + field(2, 1) + field(4, nodes);
    TestGraph const graph;
    parseModel({.bytes = model, .shapes = {{"x", {1, 2, 1, 2}}}, .channelsFirst = {"x"}}, graph.raw());
    EXPECT_TRUE(
        isClose(run(graph, {{"x", floatsOf({1, 2, 1, 2}, {1, 2, 3, 4})}}).at("y"), floatsOf({1, 4}, {1, 3, 2, 4})));
}

TEST(Parser, ReadsSingleTensors) {
    struct Sink final : VTensorSink {
        void take(char const* /*name*/, Type type, Span<int64_t> shape, void const* elements) noexcept override {
            auto const* const first = static_cast<char const*>(elements);
            tensor = {type, {shape.begin(), shape.end()}, {first, first + volume(toShape(shape)).value * sizeOf(type)}};
        }
        HostTensor tensor;
    };
    auto const read = [](ModelFormat format, std::string const& bytes) {
        Sink sink;
        Checked checked;
        ModelSource const source{nullptr, bytes};
        checked(kilnParseTensor(format, &source, &sink, &checked));
        return sink.tensor;
    };
    std::string const elements = floatBytes({1, 2});
    EXPECT_TRUE(isClose(read(ModelFormat::kOnnx, field(1, 2) + field(2, kOnnxFloat) + field(9, elements)),
                        floatsOf({2}, {1, 2})));
    EXPECT_TRUE(
        isClose(read(ModelFormat::kCaffe, field(1, 1) + field(2, 1) + field(3, 2) + field(4, 1) + field(5, elements)),
                floatsOf({1, 1, 2, 1}, {1, 2})));
    EXPECT_TRUE(failsWith("takes 12 bytes",
                          [&] { read(ModelFormat::kOnnx, field(1, 3) + field(2, kOnnxFloat) + field(9, elements)); }));
}

TEST(Parser, TellsWhichOperatorsItHas) {
    EXPECT_TRUE(kilnSupportsOperator(ModelFormat::kOnnx, "com.microsoft.FastGelu"));
    EXPECT_TRUE(kilnSupportsOperator(ModelFormat::kCaffe, "InnerProduct"));
    EXPECT_FALSE(kilnSupportsOperator(ModelFormat::kOnnx, "InnerProduct"));
}

} // namespace
} // namespace kiln::test
