#include "tests/random/tester.h"
#include "tests/support/support.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/window.h>
#include <kiln/sdk/plugin.h>

#include <nlohmann/json.hpp>

#include <set>

namespace kiln::test {
namespace {

constexpr uint64_t kDefaultCount = 600;
/// The rarest planted fault shows in about one graph of some hundreds, and each new pattern deals the seeds anew.
constexpr uint64_t kMostForAFault = 2000;

uint64_t fromEnvironment(char const* name, uint64_t otherwise) {
    char const* const value = std::getenv(name);
    return value != nullptr ? std::stoull(value) : otherwise;
}

/// The tactics make all the offers of the default effort, and none is timed.
Settings settingsFor(std::string const& backend) {
    return {{"backend", backend}, {"effort", "1"}, {"timing", "false"}};
}

void expectAgreement(std::string const& backend) {
    Tester const tester(sharedHost(), settingsFor(backend));
    uint64_t seed = fromEnvironment("KILN_RANDOM_SEED", 0);
    uint64_t const end = seed + fromEnvironment("KILN_RANDOM_COUNT", kDefaultCount);
    while (std::optional<Failure> const failure = tester.firstFailure(seed, end)) {
        ADD_FAILURE() << failure->report;
        seed = failure->seed + 1;
    }
}

TEST(RandomGraphs, AgreeOnTheCpu) { expectAgreement("cpu"); }

TEST(RandomGraphs, AgreeOnCuda) {
    KILN_SKIP_WITHOUT_GPU();
    expectAgreement("cuda");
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

template <typename Schema, RewriteFunction fault>
void expectCaught() {
    // Its name puts it before the sound rewrites.
    static PluginDescriptor const kPlugin{
        sizeof(PluginDescriptor), kAbiMajor, kAbiMinor, "faulty", [](VRegistrar& registrar, VErrorSink& /*error*/) {
            Registry(registrar).addRewrite("a-planted-fault", Schema::op(), Phase::kSimplify, fault);
            return true;
        }};
    Host const host;
    Checked checked;
    checked(host.raw().install(kPlugin, checked));

    std::optional<Failure> const failure = Tester(host, settingsFor("cpu")).firstFailure(0, kMostForAFault);
    ASSERT_TRUE(failure);
    EXPECT_NE(failure->report.find("differs in"), std::string::npos) << failure->report;
    EXPECT_LE(failure->recipe.size(), 2U) << failure->report;
    Tester const sound(sharedHost(), settingsFor("cpu"));
    EXPECT_FALSE(sound.firstFailure(failure->seed, failure->seed + 1));
}

TEST(PlantedFault, InTheOrderOfTransposes) { expectCaught<ops::Transpose, composeTransposesBackwards>(); }
TEST(PlantedFault, InTheFillOfAPad) { expectCaught<ops::Pad, padWithZerosWhateverTheFill>(); }
TEST(PlantedFault, InTheGuardOfAttention) { expectCaught<ops::Attention, forgetTheGuardOfAttention>(); }

} // namespace
} // namespace kiln::test
