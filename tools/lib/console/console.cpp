#include "tools/lib/console/console.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace kiln::command {
namespace {

using namespace std::chrono_literals;

constexpr auto kFirstDrawDelay = 500ms;
constexpr auto kRedrawInterval = 100ms;
constexpr size_t kBarWidth = 30;
constexpr char const* kEraseLine = "\r\x1b[K";

/// Like the terminal, it is one for the whole process.
bool isBarShown = false;

void eraseBar() noexcept {
    if (std::exchange(isBarShown, false)) {
        std::fputs(kEraseLine, stderr);
    }
}

} // namespace

std::string printable(std::string_view raw) {
    std::string shown;
    for (char const letter : raw) {
        auto const code = static_cast<unsigned char>(letter);
        shown += std::iscntrl(code) != 0 && letter != '\n' ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
    }
    return shown;
}

ConsoleLog::ConsoleLog(bool isVerbose)
    : mIsVerbose(isVerbose), mNextDraw(isatty(STDERR_FILENO) != 0 ? std::chrono::steady_clock::now() + kFirstDrawDelay
                                                                  : std::chrono::steady_clock::time_point::max()) {}

ConsoleLog::~ConsoleLog() { eraseBar(); }

void ConsoleLog::write(Severity severity, char const* message) noexcept {
    if (severity == Severity::kWarning ? mWarnings.insert(message).second
                                       : severity == Severity::kError || mIsVerbose) {
        eraseBar();
        char const* const label = severity == Severity::kError ? "error: " : "warning: ";
        std::fprintf(stderr, "kiln: %s%s\n", severity <= Severity::kWarning ? label : "", printable(message).c_str());
    }
}

void ConsoleLog::progress(char const* stage, size_t done, size_t total) noexcept {
    auto const now = std::chrono::steady_clock::now();
    if (done >= total) {
        eraseBar();
    } else if (now >= mNextDraw) {
        std::string bar(kBarWidth * done / total, '#');
        bar.resize(kBarWidth, '.');
        std::fprintf(stderr, "%s[%s] %zu/%zu %s", kEraseLine, bar.c_str(), done, total, stage);
        isBarShown = true;
        mNextDraw = now + kRedrawInterval;
    }
}

void printLine(std::string const& line) {
    eraseBar();
    std::puts(printable(line).c_str());
}

void printTable(Table const& rows, std::string const& indent) {
    // One long name should not push every other row across the screen.
    constexpr size_t kWidestColumn = 56;
    std::vector<size_t> widths;
    for (driver::Strings const& row : rows) {
        widths.resize(std::max(widths.size(), row.size()));
        for (size_t column = 0; column + 1 < row.size(); ++column) {
            widths[column] = std::max(widths[column], std::min(row[column].size(), kWidestColumn));
        }
    }
    for (driver::Strings const& row : rows) {
        std::string line = indent;
        for (size_t column = 0; column < row.size(); ++column) {
            line += fmt::format("{:{}}  ", row[column], std::max<size_t>(widths[column], 1));
        }
        printLine(line.substr(0, line.find_last_not_of(' ') + 1));
    }
}

std::string elementsText(Array const& array, int64_t count) {
    driver::Strings elements;
    for (int64_t index = 0; index < std::min(array.count(), count); ++index) {
        elements.push_back(isFloat(array.type) ? fmt::format("{:g}", array.real(index)) : text(array.integer(index)));
    }
    return driver::join(elements, " ");
}

std::string formatBytes(uint64_t bytes) {
    constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB"};
    auto size = static_cast<double>(bytes);
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit) {
        size /= 1024;
    }
    return fmt::format("{:.{}f} {}", size, unit == 0 ? 0 : 1, kUnits[unit]);
}

std::string shellWord(std::string const& word) {
    bool const isPlain = !word.empty() && std::ranges::all_of(word, [](unsigned char letter) {
        return std::isalnum(letter) != 0 || std::string_view("/._-:=,").find(letter) != std::string_view::npos;
    });
    return isPlain ? word : text("'", driver::join(driver::split(word, "'"), "'\\''"), "'");
}

} // namespace kiln::command
