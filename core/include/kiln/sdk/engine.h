// From a model file or a plan to an engine, for programs that link kiln-host. docs/cpp.md shows how.
#pragma once

#include <kiln/sdk/environment.h>
#include <kiln/sdk/file_writer.h>
#include <kiln/sdk/host.h>
#include <kiln/sdk/parser.h>
#include <kiln/sdk/runner.h>

namespace kiln {

/// Writes errors and warnings to standard error.
inline VLog& standardLog() {
    struct Log final : VLog {
        void write(Severity severity, char const* message) noexcept override {
            if (severity <= Severity::kWarning) {
                std::fprintf(stderr, "kiln: %s: %s\n", severity == Severity::kError ? "error" : "warning", message);
            }
        }
        void progress(char const* /*stage*/, size_t /*done*/, size_t /*total*/) noexcept override {}
    };
    static Log log;
    return log;
}

/// A built network. Copies share it, and any number of threads may use it, each with a Runner of its own.
class Engine {
public:
    /// Optimises an ONNX, Caffe or UFF model for this machine. `log` must outlive the engine and its runners.
    static Engine build(std::string const& modelPath, BuildOptions const& options = {}, VLog& log = standardLog()) {
        ParseOptions model;
        model.path = modelPath;
        return build(std::move(model), options, log);
    }
    /// For a model in memory, Caffe's weights, shapes that the model does not state, or other outputs than its own.
    static Engine build(ParseOptions model, BuildOptions const& options = {}, VLog& log = standardLog()) {
        Host const host(options.settings, &log);
        Environment const environment(*host.raw().environment());
        warnOfCommandKeys(environment);
        Client client(environment);
        model.client = model.client != nullptr ? model.client : &client;
        Owned<VGraph> graph = host.createGraph();
        parseModel(model, *graph);
        std::string const plan = host.build(*graph, options);
        graph.reset(); // Its weights are in the plan now.
        return Engine(host.load(plan, {}, options.memory), options.memory);
    }
    /// A plan holds compiled code: trust it as you would a program.
    static Engine load(std::string const& planPath, Settings const& settings = {}, VLog& log = standardLog()) {
        return Engine(Host(settings, &log).loadFile(planPath));
    }
    /// For one that a Host has loaded, with the memory that it was given.
    explicit Engine(Owned<VEngine> engine, VMemory* memory = nullptr) : mEngine(std::move(engine)), mMemory(memory) {}

    /// Writes the plan. A failure leaves an older file whole.
    void save(std::string const& planPath) const { writeFile(planPath, mEngine->plan()); }
    /// It keeps the engine alive.
    Runner createRunner() const { return Runner(mEngine, mMemory); }

    /// With the shapes of the first profile.
    std::vector<BindingInfo> inputs() const { return bindings(0, inputCountOf(*mEngine)); }
    std::vector<BindingInfo> outputs() const { return bindings(inputCountOf(*mEngine), mEngine->bindingCount()); }
    VEngine const& raw() const { return *mEngine; }

private:
    class Client final : public ParseClient {
    public:
        explicit Client(Environment environment) : mEnvironment(environment) {}
        void warn(char const* message) noexcept override { mEnvironment.log(Severity::kWarning, message); }

    private:
        Environment mEnvironment;
    };

    static void warnOfCommandKeys(Environment const& environment) {
        for (char const* const key : {"calibration.cache", "calibration.data", "keep-fp32", "output", "shape",
                                      "timing-cache", "values", "weights"}) {
            if (!environment.setting(key).empty()) {
                environment.log(Severity::kWarning, "'", key,
                                "' has no effect in Engine::build; see BuildOptions and ParseOptions, or build the "
                                "plan with the kiln command");
            }
        }
    }

    std::vector<BindingInfo> bindings(size_t first, size_t last) const {
        std::vector<BindingInfo> found;
        for (size_t binding = first; binding < last; ++binding) {
            found.push_back(*mEngine->binding(binding, 0));
        }
        return found;
    }

    std::shared_ptr<VEngine const> mEngine;
    VMemory* mMemory;
};

} // namespace kiln
