// The checker must catch the faults that it is there for.
#include "tests/support/support.h"
#include "tools/conformance/checker.h"

#include <kiln/ops/reduction.h>
#include <kiln/sdk/plugin.h>

namespace kiln::test {
namespace {

constexpr int64_t kLength = 6;

/// Running sums of kLength floats; each variant but "right" has one fault.
class FaultyScan final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        Proposals proposals;
        for (char const* variant : {"right", "unwritten", "inexact", "overrun", "clobbering", "stale", "broken"}) {
            proposals.push_back(task.propose(Layout::kLinear, variant));
        }
        return proposals;
    }

    KernelPtr create(Task const& /*task*/, std::string const& fault) const override {
        if (fault == "broken") {
            fail("it does not compile");
        }
        return makeKernel([fault](Shapes, Site) -> Launcher {
            return [fault, sum = 0.0F](Run run) mutable {
                sum = fault == "stale" ? sum : 0;
                for (int64_t index = 0; index < (fault == "unwritten" ? kLength - 1 : kLength); ++index) {
                    sum += run.in<float>()[index];
                    run.out<float>()[index] = fault == "inexact" ? sum * 1.001F : sum;
                }
                if (fault == "overrun") {
                    run.out<float>()[kLength] = 0;
                } else if (fault == "clobbering") {
                    const_cast<float*>(run.in<float>())[0] = 7;
                }
            };
        });
    }
};

bool registerFaulty(VRegistrar& registrar, VErrorSink& /*error*/) {
    Registry(registrar).addTactic<FaultyScan>("faulty.scan", ops::Scan::op(), "cpu");
    return true;
}

TEST(Checker, NamesEachFaultyOffer) {
    Host const host;
    static PluginDescriptor const kPlugin{sizeof kPlugin, kAbiMajor, kAbiMinor, "faulty", registerFaulty};
    Checked checked;
    checked(host.raw().install(kPlugin, checked));
    Case const scenario{"sums", [](Scene& scene) { scene.test(ops::Scan{}, {scene.input({kLength})}); }};
    Trial const trial{ops::Scan::op(), &scenario, "fp32"};
    Checker checker(host, {{"backend", "cpu"}}, {{"faulty.scan", trial.op, "cpu"}});
    EXPECT_TRUE(checker.bidders(trial).contains("faulty.scan"));

    Verdict const verdict = checker.check(trial);
    EXPECT_EQ(verdict.offers.size(), 7);
    std::pair<char const*, char const*> const expected[] = {
        {"unwritten", "nan instead of"},     {"inexact", "differs in"}, {"overrun", "memory after a block"},
        {"clobbering", "changed its input"}, {"stale", "run 1"},        {"broken", "it does not compile"}};
    ASSERT_EQ(verdict.failures.size(), std::size(expected)) << toText(verdict.failures);
    for (size_t index = 0; index < std::size(expected); ++index) {
        std::string const& failure = verdict.failures[index];
        EXPECT_TRUE(failure.starts_with(text("[faulty.scan/", expected[index].first, "]"))) << failure;
        EXPECT_NE(failure.find(expected[index].second), std::string::npos) << failure;
    }
}

TEST(Cases, HaveDistinctNames) {
    for (auto const& [op, cases] : casesByOp()) {
        std::set<std::string> names;
        for (Case const& scenario : cases) {
            EXPECT_TRUE(names.insert(scenario.name).second) << op << " has two cases named " << scenario.name;
        }
    }
}

} // namespace
} // namespace kiln::test
