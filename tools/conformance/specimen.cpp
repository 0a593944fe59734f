#include "tools/conformance/specimen.h"

#include <kiln/sdk/manifest.h>

#include <dlfcn.h>

#include <filesystem>

namespace kiln::test {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kTypicalLength = 5;
constexpr int64_t kGreatestLength = 19;

/// The loader takes whole folders, so the file gets one of its own.
struct LoneFolder {
    explicit LoneFolder(fs::path const& file) {
        if (mkdtemp(path.data()) == nullptr) {
            fail("cannot create '", path, "': ", std::strerror(errno));
        }
        link = fs::canonical(path) / file.filename().replace_extension(".so");
        fs::create_symlink(file, link);
    }
    ~LoneFolder() {
        std::error_code ignored;
        fs::remove_all(path, ignored);
    }

    std::string path = fs::temp_directory_path() / "kiln-check-XXXXXX";
    std::string link;
};

} // namespace

Specimen::Specimen(std::string const& path, Settings settings) {
    fs::path const file = fs::absolute(path);
    LoneFolder const folder(file);
    settings["plugin-dirs"] = text(folder.path, "\n", settings["plugin-dirs"]);
    settings["disable-plugins"] = "";
    mHost = std::make_unique<Host>(settings, static_cast<VLog*>(this));
    for (std::string const& warning : mWarnings) {
        if (size_t const start = warning.find(folder.link + ": "); start != std::string::npos) {
            fail(warning.substr(start + folder.link.size() + 2));
        }
    }
    void* const library = dlopen(file.c_str(), RTLD_NOW | RTLD_NOLOAD);
    auto const* const descriptor =
        static_cast<PluginDescriptor const*>(library != nullptr ? dlsym(library, kPluginSymbol) : nullptr);
    if (descriptor == nullptr) {
        fail(fs::exists(file) ? "it has no descriptor, so it offers the suite no reference" : "there is no such file");
    }
    Checked checked;
    checked(descriptor->registerAll(*this, checked));
    readManifest(*descriptor, *this);
}

void Specimen::write(Severity severity, char const* message) noexcept {
    if (severity == Severity::kWarning && mHost == nullptr) {
        mWarnings.emplace_back(message);
    }
}

VGraph* Specimen::addSample(char const* name) noexcept {
    return samples.emplace_back(Sample{name, mHost->createGraph()}).graph.get();
}

Case Specimen::Sample::asCase() const {
    return {name, [this](Scene& scene) {
                std::map<int64_t, Dim> lengths;
                Values inputs;
                for (Value const input : graph->inputs()) {
                    Shape shape = input.shape();
                    for (Dim& dim : shape) {
                        if (!dim.isConstant() && !lengths.contains(dim.value)) {
                            lengths[dim.value] = scene.varying(1, kTypicalLength, kGreatestLength);
                        }
                        dim = dim.isConstant() ? dim : lengths.at(dim.value);
                    }
                    inputs.push_back(scene.input(input.type(), shape, {isFloat(input.type()) ? -1.0 : 0.0, 1}));
                }
                for (Value const output : scene.graph().addCopyOf(*graph, inputs)) {
                    scene.output(output);
                }
            }};
}

ShapeRanges Specimen::Sample::profile() const { return profileOf(*graph, randomInputs(*graph, 1, kTypicalLength)); }

} // namespace kiln::test
