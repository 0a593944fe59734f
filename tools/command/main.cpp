#include "tools/command/commands.h"
#include "tools/command/flags.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace kiln::command {
namespace {

enum ExitStatus { kSuccess, kFailure, kWrongUsage };

struct Command {
    std::string_view name;
    /// Empty for a command without one.
    std::string_view operand;
    char const* summary;
    unsigned flagGroups;
    void (*perform)(Job const& job);
};

constexpr unsigned kEngineFlags = kImageFlags | kShapeFlags | kBuildFlags | kModelFlags | kDeviceFlags | kCommonFlags;

constexpr std::array kCommands = {
    Command{"build", "MODEL", "Optimise a model for this machine, and save it as a plan (-o FILE.plan)",
            kEngineFlags | kSaveFlags, buildCommand},
    Command{"run", "MODEL|PLAN", "Run one inference, and show or save its outputs",
            kEngineFlags | kInputFlags | kOutputFlags, runCommand},
    Command{"bench", "MODEL|PLAN", "Measure the device time of an inference",
            kEngineFlags | kInputFlags | kOutputFlags | kBenchFlags | kJsonFlags, benchCommand},
    Command{"verify", "MODEL", "Compare an engine with the reference, and find the cause of a difference",
            kEngineFlags | kInputFlags | kVerifyFlags, verifyCommand},
    Command{"inspect", "MODEL|PLAN", "Show an engine's inputs, outputs and steps", kEngineFlags | kJsonFlags,
            inspectCommand},
    Command{"plugins", "", "Show what loaded, what it offers, and what was skipped and why", kCommonFlags | kJsonFlags,
            pluginsCommand},
    Command{"plugins new", "NAME", "Write a plugin project into the new folder NAME", kNewPluginFlags | kCommonFlags,
            newPluginCommand},
    Command{"plugins check", "FILE.so", "Run the conformance suite on a plugin", kCommonFlags, checkPluginCommand},
    Command{"tensorrt-root", "8|10", "Print a folder that stands in for that version of TensorRT", kCommonFlags,
            tensorRtRootCommand},
    Command{"triton-backends", "", "Print the folder of back ends for Triton Inference Server", kCommonFlags,
            tritonBackendsCommand},
};

std::string synopsis(Command const& command) {
    return text("kiln ", std::string(command.name), command.operand.empty() ? "" : " ", std::string(command.operand));
}

void printOverview() {
    printLine("Kiln turns a trained network into a fast engine for this machine, and runs it.\n");
    Table commands;
    for (Command const& command : kCommands) {
        commands.push_back({synopsis(command), command.summary});
    }
    printTable(commands, "  ");
    printLine("\n'kiln COMMAND --help' lists a command's flags, and 'kiln --version' gives the version.\n"
              "To serve a model or generate text, see 'python -m tensorkiln --help'.\n"
              "For example:\n\n"
              "  kiln build model.onnx -o model.plan --precision fp16\n"
              "  kiln run model.plan --input image=photo.jpg --outputs result.npz");
}

void perform(Command const& command, Strings const& words) {
    Arguments const arguments(words, allFlags(), command.flagGroups);
    if (arguments.has("help")) {
        printLine(text("Usage: ", synopsis(command), " [FLAGS]\n\n", command.summary, ".\n\n",
                       describeFlags(allFlags(), command.flagGroups)));
        return;
    }
    size_t const expected = command.operand.empty() ? 0 : 1;
    if (arguments.operands().size() < expected) {
        throw UsageError(text(command.operand == "NAME"   ? "the name"
                              : command.operand == "8|10" ? "the version"
                                                          : "the file",
                              " is missing: ", synopsis(command)));
    }
    if (arguments.operands().size() > expected) {
        throw UsageError(text("'", arguments.operands()[expected], "' belongs to no flag"));
    }
    command.perform(Job(arguments));
}

void dispatch(Strings const& words) {
    if (words.empty()) {
        printOverview();
        throw UsageError("no command is given");
    }
    auto const* const command = std::ranges::find(kCommands, words[0], &Command::name);
    if (command != kCommands.end()) {
        perform(*command, {words.begin() + 1, words.end()});
    } else if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
        printOverview();
    } else if (words[0] == "--version") {
        printLine("kiln " KILN_VERSION);
    } else if (words[0] == "serve" || words[0] == "generate") {
        throw UsageError(text("'", words[0], "' is a command of the Python package: python -m tensorkiln ", words[0]));
    } else {
        throw UsageError(text("there is no command '", words[0], "'"));
    }
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
        fail("cannot write to standard output: ", std::strerror(errno));
    }
}

ExitStatus report(ExitStatus status, std::string const& message) {
    std::fflush(stdout);
    ConsoleLog().write(Severity::kError, message.c_str());
    return status;
}

ExitStatus execute(Strings words) {
    if (words.size() > 1 && words[0] == "help") {
        words.erase(words.begin());
        words.emplace_back("--help");
    }
    if (words.size() > 1 && std::ranges::count(kCommands, text(words[0], " ", words[1]), &Command::name) > 0) {
        words[0] += " " + words[1];
        words.erase(words.begin() + 1);
    }
    try {
        dispatch(words);
        return kSuccess;
    } catch (UsageError const& error) {
        bool const isCommand = !words.empty() && std::ranges::count(kCommands, words[0], &Command::name) > 0;
        return report(kWrongUsage, text(error.what(), "\nSee 'kiln ", isCommand ? words[0] + " " : "", "--help'."));
    } catch (std::bad_alloc const&) {
        return report(kFailure, "out of host memory");
    } catch (std::exception const& error) {
        return report(kFailure, error.what());
    }
}

} // namespace
} // namespace kiln::command

int main(int count, char** words) { return kiln::command::execute({words + 1, words + count}); }
