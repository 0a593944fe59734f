// The commands for writing a plugin: plugins new and plugins check.
#include "tools/command/commands.h"
#include "tools/conformance/plugin_check.h"

#include <algorithm>
#include <filesystem>

namespace kiln::command {
namespace {

namespace fs = std::filesystem;

/// The name goes into source code, a build file and kiln.toml as it is.
void checkName(std::string const& name) {
    auto const isLetter = [](char letter) { return letter >= 'a' && letter <= 'z'; };
    auto const fits = [&](char letter) {
        return isLetter(letter) || (letter >= '0' && letter <= '9') || letter == '_';
    };
    if (name.empty() || !isLetter(name[0]) || !std::ranges::all_of(name, fits)) {
        throw UsageError(
            text("'", name, "' cannot name a plugin: use small letters, digits and _, and start with a letter"));
    }
}

std::string instantiate(fs::path const& file, std::string const& name) {
    constexpr std::string_view kPlaceholder = "my_plugin";
    fs::path const templates = fs::canonical("/proc/self/exe").parent_path() / KILN_TEMPLATES;
    if (!fs::is_directory(templates)) {
        fail("this installation has no SDK for plugins; use the kiln of 'meson install' or of a portable wheel");
    }
    std::string contents = driver::readFile(templates / file);
    for (size_t at = 0; (at = contents.find(kPlaceholder, at)) != std::string::npos; at += name.size()) {
        contents.replace(at, kPlaceholder.size(), name);
    }
    return contents;
}

} // namespace

void newPluginCommand(Job const& job) {
    std::string const& name = job.arguments().operands()[0];
    checkName(name);
    std::string const kind = job.arguments().has("kind") ? job.arguments().value("kind") : "layer";
    std::string const source = instantiate(fs::path(kind) / "plugin.cpp", name);
    std::string const project = instantiate("meson.build", name);
    if (fs::exists(name)) {
        fail("'", name, "' exists already");
    }
    fs::create_directory(name);
    writeFile(name + "/plugin.cpp", source);
    writeFile(name + "/meson.build", project);
    printLine(text("Wrote ", name, "/plugin.cpp and its Meson project. To build and check it:\n\n  meson setup ", name,
                   "/build ", name, "\n  meson test -C ", name, "/build"));
}

void checkPluginCommand(Job const& job) {
    driver::about(text("'", job.path(), "'"), [&] {
        size_t failures = 0;
        test::checkPlugin(job.path(), job.arguments().settings(), [&](test::Finding const& finding) {
            constexpr char const* kWords[] = {"passed   ", "skipped  ", "FAILED   "};
            printLine(text(kWords[static_cast<int>(finding.outcome)], finding.subject,
                           finding.detail.empty() ? "" : ": ", finding.detail));
            std::fflush(stdout); // The next check may crash.
            failures += finding.outcome == test::Finding::Outcome::kFailed ? 1 : 0;
        });
        if (failures > 0) {
            fail(failures, " of its checks failed");
        }
    });
}

} // namespace kiln::command
