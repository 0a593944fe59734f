// tensorkiln._native: building, loading and running. _native.pyi describes it.
#include "tools/lib/driver/building/idle_settings.h"
#include "tools/lib/driver/building/model.h"
#include "tools/lib/driver/building/plan_cache.h"
#include "tools/lib/driver/files.h"
#include "tools/lib/driver/running/description.h"
#include "tools/lib/driver/running/independence.h"
#include "tools/python/interruption.h"
#include "tools/python/native/generator.h"
#include "tools/python/native/screening.h"
#include "tools/python/native/session.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mutex>

namespace kiln::python {
namespace {

/// Keeps messages until Python asks for them. Kiln logs from threads of its own and under locks, where waiting
/// for the GIL could deadlock.
class Journal final : public VLog {
public:
    explicit Journal(bool isVerbose) : mIsVerbose(isVerbose) {}

    void write(Severity severity, char const* message) noexcept override {
        if (mIsVerbose || severity != Severity::kVerbose) {
            std::scoped_lock const lock(mMutex);
            mEntries.emplace_back(severity, message);
        }
    }
    void progress(char const* /*stage*/, size_t /*done*/, size_t /*total*/) noexcept override {}

    nb::list take() {
        std::scoped_lock const lock(mMutex);
        nb::list taken;
        for (auto const& [severity, message] : std::exchange(mEntries, {})) {
            taken.append(nb::make_tuple(static_cast<int>(severity), nb::bytes(message.c_str())));
        }
        return taken;
    }

private:
    bool mIsVerbose;
    std::mutex mMutex;
    std::vector<std::pair<Severity, std::string>> mEntries;
};

Arrays copiesOf(std::map<std::string, Borrowed> const& tensors) {
    Arrays arrays;
    for (auto const& [name, tensor] : tensors) {
        arrays[name] = copyOf(tensor, name.c_str());
    }
    return arrays;
}

/// `read` is None, or Batches.read of _calibration.py. It is borrowed, so that no count changes without the GIL.
driver::BatchReader batchesFrom(nb::handle read) {
    if (read.is_none()) {
        return {};
    }
    return [read](size_t index, bool isReadAgain) -> std::optional<Arrays> {
        nb::gil_scoped_acquire const locked;
        try {
            nb::object const batch = read(index, isReadAgain);
            return batch.is_none() ? std::nullopt
                                   : std::optional(copiesOf(nb::cast<std::map<std::string, Borrowed>>(batch)));
        } catch (nb::python_error const&) {
            fail("the calibration data raised an exception"); // Python has kept it.
        }
    };
}

/// Empty until it is built or loaded, so that the messages of a failure can still be taken.
struct Engine {
    explicit Engine(bool isVerbose) : journal(isVerbose) {}

    driver::Strings build(Settings const& settings, std::string const& path, nb::bytes const& contents,
                          std::map<std::string, Borrowed> const& examples, nb::handle readBatch) {
        Span<char> const bytes(contents.c_str(), contents.size());
        nb::gil_scoped_release const unlocked;
        driver::Workbench const bench(settings, &journal, nullptr, batchesFrom(readBatch));
        driver::Model model = driver::modelFromSettings(bench, path);
        model.bytes = bytes;
        model.inputs = copiesOf(examples);
        driver::ParsedModel parsed = parse(bench, model);
        driver::Strings boundInputs = parsed.boundInputs;
        core = buildEngine(bench, model, std::move(parsed));
        return boundInputs;
    }

    void load(Settings const& settings, std::string const& path, nb::bytes const& contents) {
        Span<char> const bytes(contents.c_str(), contents.size());
        nb::gil_scoped_release const unlocked;
        Host const host(settings, &journal);
        driver::warnOfBuildSettings(host, settings);
        core = path.empty() ? host.load(bytes) : host.loadFile(path);
    }

    bool loadCached(Settings const& settings, std::string const& path) {
        nb::gil_scoped_release const unlocked;
        core = driver::loadCachedPlan(Host(settings, &journal), path);
        return core != nullptr;
    }

    void keepPlan(Engine const& built, std::string const& path) { driver::keepPlan(built.core->plan(), path, journal); }

    Journal journal;
    Owned<VEngine> core;
};

nb::list describeBindings(Engine const& engine) {
    nb::list bindings;
    for (size_t index = 0; index < engine.core->bindingCount(); ++index) {
        BindingInfo const& info = *engine.core->binding(index, 0);
        Ints shape(info.shape.begin(), info.shape.end());
        for (size_t profile = 1; profile < engine.core->profileCount(); ++profile) {
            std::ranges::transform(shape, engine.core->binding(index, profile)->shape, shape.begin(),
                                   [](int64_t length, int64_t other) { return length == other ? length : -1; });
        }
        bindings.append(nb::make_tuple(info.name, toText(info.type), shape, info.isInput, info.isShapeInput));
    }
    return bindings;
}

void save(Engine const& engine, std::string const& path) { writeFile(path, engine.core->plan()); }

driver::Strings screenModel(Settings const& settings, nb::bytes const& contents, driver::Strings const& shapeless,
                            bool isStatic) {
    Span<char> const bytes(contents.c_str(), contents.size());
    nb::gil_scoped_release const unlocked;
    Journal unread(false); // The build repeats these messages.
    return screen(driver::Workbench(settings, &unread), bytes, shapeless, isStatic);
}

std::string cachedPlanPath(Settings const& settings, nb::bytes const& model) {
    Span<char> const bytes(model.c_str(), model.size());
    nb::gil_scoped_release const unlocked;
    Journal unread(false);
    return driver::cachedPlanPath(Host(settings, &unread), settings, bytes);
}

void bind(nb::module_& module) {
    // PyTorch keeps compiled graphs, and so their engines, beyond the interpreter's end.
    nb::set_leak_warnings(false);
    module.def("screen", screenModel);
    module.def("cached_plan_path", cachedPlanPath);
    module.attr("version") = KILN_VERSION;
    nb::exception<Error> const error(module, "Error", PyExc_RuntimeError);
    nb::class_<Engine>(module, "Engine")
        .def(nb::init<bool>())
        .def("build", interruptible(&Engine::build), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
        .def("load", interruptible(&Engine::load))
        .def("load_cached", interruptible(&Engine::loadCached))
        .def("keep_plan", &Engine::keepPlan, nb::call_guard<nb::gil_scoped_release>())
        .def("save", save, nb::call_guard<nb::gil_scoped_release>())
        .def("take_messages", [](Engine& self) { return self.journal.take(); })
        .def("bindings", describeBindings)
        .def("backend", [](Engine const& self) { return self.core->backend(); })
        .def("describe", [](Engine const& self) { return driver::describe(*self.core); })
        .def("largest_shared_batch",
             [](Engine const& self, int64_t wanted) { return driver::largestSharedBatch(*self.core, wanted); })
        .def("plan", [](Engine const& self) { return nb::bytes(self.core->plan().data(), self.core->plan().size()); });
    bindGenerator(module).def(
        "__init__",
        [](Generator* self, Engine const& engine, std::optional<int64_t> cacheTokens,
           std::optional<int64_t> stepTokens) {
            new (self) Generator(*engine.core, generatorOptions(cacheTokens, stepTokens));
        },
        nb::arg("engine"), nb::arg("cache_tokens").none(), nb::arg("step_tokens").none(), nb::keep_alive<1, 2>());
    nb::class_<Held>(module, "Held").def(nb::init<Borrowed>(), nb::arg("lent").noconvert());
    nb::class_<Session>(module, "Session")
        .def(
            "__init__", [](Session* self, Engine const& engine) { new (self) Session(*engine.core); },
            nb::keep_alive<1, 2>())
        .def("run", interruptible(&Session::run), nb::arg("inputs"), nb::arg("allocate"), nb::arg("stream").none());
}

} // namespace
} // namespace kiln::python

NB_MODULE(_native, module) { kiln::python::bind(module); }
