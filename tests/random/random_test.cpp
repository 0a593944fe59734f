#include "tests/random/rounding.h"
#include "tests/random/tester.h"
#include "tests/support/install.h"
#include "tests/support/support.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/window.h>
#include <kiln/sdk/plugin.h>

#include <nlohmann/json.hpp>

#include <iostream>
#include <set>

namespace kiln::test {
namespace {

constexpr uint64_t kDefaultCount = 600;
/// For BF16 and INT8. FP8's share of vague elements is near its limit, and swings too far among so few graphs.
constexpr uint64_t kSmallerCount = 150;
/// The rarest planted fault shows in about one graph of some hundreds, and each new pattern deals the seeds anew.
constexpr uint64_t kMostForAFault = 2000;

uint64_t fromEnvironment(char const* name, uint64_t otherwise) {
    char const* const value = std::getenv(name);
    return value != nullptr ? std::stoull(value) : otherwise;
}

/// The tactics make all the offers of the default effort, and none is timed.
Settings settingsFor(std::string const& backend, std::string const& precision) {
    Settings settings{{"backend", backend}, {"precision", precision}, {"effort", "1"}, {"timing", "false"}};
    if (backend == "cpu" && precision == "fp8") {
        settings["cpu.emulate-fp8"] = "true";
    }
    return settings;
}

/// For the CPU, which has no 16-bit types of its own.
Host hostFor(std::string const& precision) {
    Host host;
    if (precision == "fp16" || precision == "bf16") {
        installRounding(host);
        emulateStorage(host, precision == "fp16" ? Type::kFloat16 : Type::kBFloat16);
    }
    return host;
}

Tally expectAgreement(Host const& host, Settings const& settings) {
    Tester tester(host, settings);
    uint64_t seed = fromEnvironment("KILN_RANDOM_SEED", 0);
    bool const takesFewer = settings.at("precision") == "bf16" || settings.at("precision") == "int8";
    uint64_t const end = seed + fromEnvironment("KILN_RANDOM_COUNT", takesFewer ? kSmallerCount : kDefaultCount);
    while (std::optional<Failure> const failure = tester.firstFailure(seed, end)) {
        ADD_FAILURE() << failure->report;
        seed = failure->seed + 1;
    }
    return tester.tally();
}

/// Fewer than one element in `amongAsMany` may be vague.
Tally expectAgreementIn(std::string const& precision, std::string const& backend, int64_t amongAsMany) {
    Tally const tally =
        expectAgreement(backend == "cpu" ? hostFor(precision) : Host(), settingsFor(backend, precision));
    std::cout << tally.compared << " elements were compared, " << tally.vague << " of them only vaguely; "
              << tally.calibrated << " engines were calibrated\n";
    EXPECT_LT(amongAsMany * tally.vague, tally.compared);
    return tally;
}

TEST(RandomGraphs, AgreeOnTheCpu) { expectAgreement(sharedHost(), settingsFor("cpu", "fp32")); }

TEST(RandomGraphs, AgreeOnCuda) {
    KILN_SKIP_WITHOUT_GPU();
    expectAgreement(sharedHost(), settingsFor("cuda", "fp32"));
}

TEST(RandomGraphs, AgreeInEmulatedFloat16) { expectAgreementIn("fp16", "cpu", 20); }

TEST(RandomGraphs, AgreeOnCudaInFloat16) {
    KILN_SKIP_WITHOUT_GPU();
    expectAgreementIn("fp16", "cuda", 20);
}

TEST(RandomGraphs, AgreeInEmulatedBFloat16) { expectAgreementIn("bf16", "cpu", 5); }

TEST(RandomGraphs, AgreeOnCudaInBFloat16) {
    KILN_SKIP_WITHOUT_GPU();
    expectAgreementIn("bf16", "cuda", 5);
}

TEST(RandomGraphs, AgreeOnTheCpuInInt8) { EXPECT_GT(expectAgreementIn("int8", "cpu", 3).calibrated, 0); }

TEST(RandomGraphs, AgreeOnCudaInInt8) {
    KILN_SKIP_WITHOUT_GPU();
    EXPECT_GT(expectAgreementIn("int8", "cuda", 3).calibrated, 0);
}

TEST(RandomGraphs, AgreeInEmulatedFloat8) { EXPECT_GT(expectAgreementIn("fp8", "cpu", 2).calibrated, 0); }

TEST(RandomGraphs, AgreeOnCudaInFloat8) {
    KILN_SKIP_WITHOUT_GPU();
    if (!sharedHost().device({{"backend", "cuda"}}).computesIn(Type::kFloat8)) {
        GTEST_SKIP() << "this GPU has no FP8";
    }
    EXPECT_GT(expectAgreementIn("fp8", "cuda", 2).calibrated, 0);
}

TEST(RoundedProducts, CorrectTheirBiasAsAnEngineDoes) {
    Host const host;
    installRounding(host);
    Net net(host);
    // The first weight sets the range, and the second lies halfway between two steps.
    net.out(net.in({1, 2}).matmul(net.tensor(floatsOf({2, 1}, {127, 0.5}))));
    roundProductsByLot(net, Type::kInt8);
    Runner runner(net, {{{"reference", "true"}}}, host);
    auto const resultFor = [&](double second) {
        return runner.run({{"x0", floatsOf({1, 2}, {0, second})}}).at("y0").real(0);
    };
    EXPECT_NEAR(resultFor(4), 2, 0.02);
    // The mean is now 2, and the weight is off by a half.
    EXPECT_NEAR(std::abs(resultFor(0)), 1, 0.02);
}

/// The ops and opcodes that Kiln comes with, but for calibration's own ops, which no model holds.
std::set<std::string> wholeVocabulary() {
    StringSink description;
    sharedHost().raw().describePlugins(description);
    std::set<std::string> words;
    for (nlohmann::json const plugins = nlohmann::json::parse(description.bytes).at("plugins");
         auto const& plugin : plugins) {
        if (plugin.at("name") != "statistics") {
            words.insert(plugin.at("ops").begin(), plugin.at("ops").end());
        }
    }
    for (auto code = static_cast<int>(Opcode::kCast); code <= static_cast<int>(Opcode::kSelect); ++code) {
        words.insert(toText(static_cast<Opcode>(code)));
    }
    words.erase("");
    return words;
}

TEST(RandomGraphs, HoldEveryOpAndOpcode) {
    std::set<std::string> unseen = wholeVocabulary();
    ASSERT_TRUE(unseen.contains("conv"));
    for (uint64_t seed = 0; seed < kDefaultCount; ++seed) {
        Net net;
        weave(recipeOf(seed), net);
        for (Node const node : net.nodes()) {
            unseen.erase(node.op());
            for (Instruction const& instruction :
                 node.is<ops::Pointwise>() ? node.as<ops::Pointwise>().program : Program()) {
                unseen.erase(toText(instruction.opcode));
            }
        }
    }
    EXPECT_EQ(unseen, std::set<std::string>());
}

bool composeTransposesBackwards(Node node, Graph const& graph, Environment /*environment*/) {
    Node const inner = node.input().producer();
    if (!inner.is<ops::Transpose>()) {
        return false;
    }
    Ints order = inner.as<ops::Transpose>().order;
    for (int64_t& axis : order) {
        axis = node.as<ops::Transpose>().order[axis];
    }
    // The reshape hides the fault from the shape check, so only the values can tell.
    graph.replace(node.output(),
                  ops::reshape(graph, ops::transpose(graph, inner.input(), order), node.output().shape()));
    return true;
}

bool padWithZerosWhateverTheFill(Node node, Graph const& graph, Environment /*environment*/) {
    if (node.input(1).real() == 0 || !node.output().soleUser().is<ops::Conv>()) {
        return false;
    }
    graph.replace(node.output(), graph.add(node.as<ops::Pad>(), {node.input(), graph.scalar(0, node.input().type())}));
    return true;
}

bool forgetTheGuardOfAttention(Node node, Graph const& graph, Environment /*environment*/) {
    auto attention = node.as<ops::Attention>();
    if (!std::exchange(attention.zeroesNan, false)) {
        return false;
    }
    graph.replace(node.output(), graph.add(attention, node.inputs()));
    return true;
}

bool roundWeightsToBFloat16(Node node, Graph const& graph, Environment /*environment*/) {
    Value const weights = node.input(1);
    if (!weights.isConstant() || weights.type() != Type::kFloat32) {
        return false;
    }
    Value const coarse = graph.evaluate(ops::cast(graph, ops::cast(graph, weights, Type::kBFloat16), Type::kFloat32));
    if (std::equal(weights.data<float>(), weights.data<float>() + toInt(weights.count()), coarse.data<float>())) {
        return false;
    }
    graph.replace(weights, coarse);
    return true;
}

void expectCaught(Host const& host, Settings const& settings) {
    std::optional<Failure> const failure = Tester(host, settings).firstFailure(0, kMostForAFault);
    ASSERT_TRUE(failure);
    EXPECT_NE(failure->report.find("differs in"), std::string::npos) << failure->report;
    std::string const& precision = settings.at("precision");
    // A fault in the last digits shows only on some weights, and shrinking draws others.
    if (precision == "fp32") {
        EXPECT_LE(failure->recipe.size(), 2U) << failure->report;
    }
    EXPECT_FALSE(
        Tester(hostFor(precision), settingsFor("cpu", precision)).firstFailure(failure->seed, failure->seed + 1));
}

template <typename Schema, RewriteFunction fault>
void expectCaught(std::string const& precision = "fp32") {
    Host const host = hostFor(precision);
    install(host, "faulty", [](VRegistrar& registrar, VErrorSink& /*error*/) {
        // Its name puts it before the sound rewrites.
        Registry(registrar).addRewrite("a-planted-fault", Schema::op(), Phase::kSimplify, fault);
        return true;
    });
    expectCaught(host, settingsFor("cpu", precision));
}

TEST(PlantedFault, InTheOrderOfTransposes) { expectCaught<ops::Transpose, composeTransposesBackwards>(); }
TEST(PlantedFault, InTheFillOfAPad) { expectCaught<ops::Pad, padWithZerosWhateverTheFill>(); }
TEST(PlantedFault, InTheGuardOfAttention) { expectCaught<ops::Attention, forgetTheGuardOfAttention>(); }
TEST(PlantedFault, InTheLastDigitsOfFloat16) { expectCaught<ops::MatMul, roundWeightsToBFloat16>("fp16"); }

TEST(PlantedFault, InTheRangesOfEightBits) {
    for (char const* const precision : {"int8", "fp8"}) {
        Settings settings = settingsFor("cpu", precision);
        settings.insert({{"calibration.algorithm", "percentile"}, {"calibration.options.percentile", "50"}});
        expectCaught(Host(), settings);
    }
}

TEST(PlantedFault, InTheRangeOfFloat16) {
    Settings settings = settingsFor("cpu", "fp16");
    settings["disable-rewrites"] = "keep-wide-numbers";
    expectCaught(hostFor("fp16"), settings);
}

} // namespace
} // namespace kiln::test
