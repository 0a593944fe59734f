// Has the fault that the environment variable MISFIT names, and none without it.
#include <kiln/ops/schema.h>
#include <kiln/sdk/calibration.h>
#include <kiln/sdk/manifest.h>

namespace kiln {
namespace {

bool has(char const* fault) {
    char const* const named = std::getenv("MISFIT");
    return named != nullptr && std::strcmp(named, fault) == 0;
}

struct Negate {
    KILN_EMPTY_SCHEMA("misfit.Negate")
};

void negate(Run run, int64_t count) {
    std::transform(run.in<float>(), run.in<float>() + count, run.out<float>(), std::negate<>());
}

struct NegateOp final : Op {
    void infer(Node node, Inference result) const override { result.output(Type::kFloat32, node.input().shape()); }
    void reference(Node /*node*/, Run run) const override {
        negate(run, volume(run.input()) - (has("reference") ? 1 : 0));
    }
};

struct NegateTactic final : Tactic {
    Proposals offer(Task const& task) const override { return {task.propose(Layout::kLinear)}; }
    KernelPtr create(Task const& /*task*/, std::string const& /*variant*/) const override {
        return makeKernel([](Shapes, Site) -> Launcher {
            return [](Run run) {
                negate(run, volume(run.input()));
                run.out<float>()[0] += has("tactic") ? 1 : 0;
            };
        });
    }
};

bool cancelNegations(Node node, Graph const& graph, Environment /*environment*/) {
    Node const earlier = node.input().producer();
    if (!earlier.is<Negate>() || has("idle rewrite")) {
        return false;
    }
    graph.replace(node.output(), has("rewrite") ? node.input() : earlier.input());
    return true;
}

struct Algorithm final : Implements<VCalibrationAlgorithm> {
    char const* name() const noexcept override { return "misfit"; }
    char const* title() const noexcept override { return "Misfit"; }
    Span<char const*> options() const noexcept override {
        static char const* const kOptions[] = {"share"};
        return {kOptions, 1};
    }
    double range(Statistics const& statistics, VEnvironment const& /*environment*/,
                 VErrorSink& /*error*/) const noexcept override {
        double sum = 0;
        double count = 0;
        for (int64_t bin = 0; bin < kHistogramBins; ++bin) {
            // As headers once had it, with infinity and NaN at the top.
            double const unbounded = bitCast<float>(static_cast<uint32_t>(bin) << kHistogramShift);
            sum += static_cast<double>(statistics.counts[bin]) * (has("hidden NaN") ? unbounded : binStart(bin + 1));
            count += static_cast<double>(statistics.counts[bin]);
        }
        return has("calibrator") ? 0 : std::min(statistics.peak, 3 * sum / count);
    }
};

bool reportOptions(Node /*node*/, Graph const& /*graph*/, Environment environment) {
    if (std::string const table = environment.setting("misfit.table"); !table.empty()) {
        environment.log(Severity::kWarning, "table ", table, ", tile ", environment.setting("misfit.tile"));
    }
    return false;
}

bool registerAll(VRegistrar& registrar, VErrorSink& error) {
    Registry const registry(registrar);
    registry.addOp<NegateOp>(Negate::op());
    registry.addTactic<NegateTactic>("misfit.negate", Negate::op(), "cpu");
    registry.addRewrite("misfit.cancel", Negate::op(), Phase::kSimplify, cancelNegations);
    registrar.addCalibrator(new Algorithm);
    if (has("options")) {
        registry.addRewrite("misfit.report", "", Phase::kFinish, reportOptions);
    } else if (has("taken op")) {
        registry.addOp<NegateOp>("matmul");
    } else if (has("throwing past the boundary")) {
        throw std::logic_error("out of luck");
    }
    return guard(error, [] { return has("throwing") ? throw Error("out of luck") : true; });
}

bool describe(VManifest& raw, VErrorSink& /*error*/) {
    Manifest const manifest(raw);
    manifest.option("misfit.table", OptionKind::kPath);
    manifest.option("misfit.tile", OptionKind::kInteger);
    if (!has("no samples")) {
        manifest.sample("once", Negate{}, {{2, 3}});
        manifest.sample("twice", [](Graph const& graph) {
            Value const x = graph.input("x", Type::kFloat32, {graph.symbol("n")});
            graph.output(graph.add(Negate{}, {graph.add(Negate{}, {x})}), "y");
        });
    }
    return true;
}

} // namespace

extern "C" KILN_EXPORT DescribedPlugin const kilnPlugin = {
    {sizeof(DescribedPlugin), kAbiMajor + has("major"), kAbiMinor + has("minor"), "misfit", registerAll}, describe};

} // namespace kiln
