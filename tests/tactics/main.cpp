// Makes a test of each trial on each back end, named like cuda_conv.depthwise_fp16. See docs/internals/ops.md.
#include "tests/support/support.h"
#include "tools/conformance/checker.h"

#include <algorithm>
#include <cstdlib>

namespace kiln::test {
namespace {

/// Each test is named for `suite` and `name`, and runs `body`.
void addTest(std::string const& suite, std::string const& name, std::function<void()> const& body) {
    struct FunctionTest final : testing::Test {
        explicit FunctionTest(std::function<void()> function) : body(std::move(function)) {}
        void TestBody() override { body(); }
        std::function<void()> body;
    };
    testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [body]() -> testing::Test* { return new FunctionTest(body); });
}

/// KILN_TACTICS holds starts of tactic names, with commas between them.
char const* tacticFilter() { return std::getenv("KILN_TACTICS"); }

bool passesFilter(std::string const& tactic) {
    std::istringstream starts(tacticFilter() != nullptr ? tacticFilter() : tactic);
    for (std::string start; std::getline(starts, start, ',');) {
        if (tactic.starts_with(start)) {
            return true;
        }
    }
    return false;
}

void expectNoFailures(Verdict const& verdict) {
    for (std::string const& failure : verdict.failures) {
        ADD_FAILURE() << failure;
    }
    testing::Test::RecordProperty("offers", toText(verdict.offers));
}

void runTrial(Checker& checker, Trial const& trial) {
    if (tacticFilter() != nullptr && std::ranges::none_of(checker.bidders(trial), passesFilter)) {
        GTEST_SKIP() << "the chosen tactics make no offer";
    }
    Verdict const verdict = checker.check(trial, std::getenv("KILN_COMPILE_ALL") != nullptr);
    expectNoFailures(verdict);
    if (!checker.canRun() && verdict.failures.empty()) {
        GTEST_SKIP() << "no GPU; compiled " << toText(verdict.offers);
    }
}

void expectExercised(Checker const& checker, TacticEntry const& tactic) {
    auto const isOffered = [&](Trial const& trial) {
        return checker.supports(trial.precision) && checker.bidders(trial).contains(tactic.name);
    };
    EXPECT_TRUE(std::ranges::any_of(trialsOf(tactic.op), isOffered))
        << "no case of '" << tactic.op << "' gets an offer from it: add one in tools/conformance/cases";
}

void addBackendTests(Inventory const& inventory, std::string const& backend) {
    std::vector<TacticEntry> tactics;
    std::ranges::copy_if(inventory.tactics, std::back_inserter(tactics), [&](TacticEntry const& tactic) {
        return tactic.servesOn(backend) && passesFilter(tactic.name);
    });
    if (tactics.empty()) {
        return;
    }
    Settings settings{{"backend", backend}};
    if (backend == "cuda" && !whyUnavailable(backend).empty()) {
        settings["cuda.offline"] = "sm_90";
    }
    auto const checker = std::make_shared<Checker>(sharedHost(), settings, tactics);
    for (auto const& [op, cases] : casesByOp()) {
        if (tacticFilter() != nullptr && std::ranges::count(tactics, op, &TacticEntry::op) == 0) {
            continue;
        }
        for (Trial const& trial : trialsOf(op)) {
            if (checker->supports(trial.precision)) {
                addTest(text(backend, "_", op), text(trial.scenario->name, "_", trial.precision),
                        [checker, trial] { runTrial(*checker, trial); });
            }
        }
    }
    for (TacticEntry const& tactic : tactics) {
        std::string name = tactic.name;
        std::ranges::replace(name, '.', '_');
        addTest(backend + "_coverage", name, [checker, tactic] { expectExercised(*checker, tactic); });
    }
}

/// `gone` is the step that the expansion must have done away with.
void expectExpanded(Checker& checker, Trial const& trial, std::string const& gone) {
    Verdict const verdict = checker.check(trial);
    expectNoFailures(verdict);
    EXPECT_FALSE(verdict.steps.contains(gone) || verdict.steps.contains(trial.op + "+program"));
}

/// With an op's tactics off, its nodes are expanded as on a device that has none.
void addExpansionTests(Inventory const& inventory) {
    for (std::string const gone :
         {"attention",      "conv+program", "deconv+program",     "dequantize", "fusedConv",          "fusedLinear",
          "gatherElements", "gatherNd",     "invertedBottleneck", "linear",     "matmul+program",     "normalize",
          "normedMatmul",   "pad",          "productPair",        "quantize",   "quantizedAttention", "recurrent",
          "rotary",         "softmax"}) {
        std::string const op = gone.substr(0, gone.find('+'));
        std::string disabled;
        for (TacticEntry const& tactic : inventory.tactics) {
            disabled += tactic.op == op ? tactic.name + "\n" : "";
        }
        auto const checker = std::make_shared<Checker>(
            sharedHost(), Settings{{"backend", "cpu"}, {"disable-tactics", disabled}}, std::vector<TacticEntry>());
        for (Trial const& trial : trialsOf(op)) {
            if (trial.precision == "fp32") {
                addTest(text("expanded_", op), trial.scenario->name,
                        [checker, trial, gone] { expectExpanded(*checker, trial, gone); });
            }
        }
    }
}

} // namespace
} // namespace kiln::test

int main(int argc, char** argv) {
    using namespace kiln::test;
    testing::InitGoogleTest(&argc, argv);
    Inventory const inventory(sharedHost());
    for (std::string const& backend : inventory.backends) {
        addBackendTests(inventory, backend);
    }
    if (tacticFilter() == nullptr) {
        addExpansionTests(inventory);
    }
    if (std::ranges::none_of(inventory.tactics, passesFilter, &TacticEntry::name)) {
        std::fputs("No loaded plugin has a tactic that KILN_TACTICS names.\n", stderr);
        return 1;
    }
    return RUN_ALL_TESTS();
}
