// Results go to standard output; logs and progress go to standard error.
#pragma once

#include "tools/lib/driver/tensor_files/conversion.h"
#include "tools/lib/driver/text.h"

#include <kiln/abi/host.h>

#include <chrono>
#include <set>

namespace kiln::command {

/// Draws a progress bar when standard error is a terminal and the work takes a while.
class ConsoleLog final : public VLog {
public:
    explicit ConsoleLog(bool isVerbose = false);
    ConsoleLog(ConsoleLog const&) = delete;
    ConsoleLog& operator=(ConsoleLog const&) = delete;
    ~ConsoleLog();

    void write(Severity severity, char const* message) noexcept override;
    void progress(char const* stage, size_t done, size_t total) noexcept override;

private:
    bool mIsVerbose;
    std::chrono::steady_clock::time_point mNextDraw;
    /// A command may read and build a model many times; each warning is shown once.
    std::set<std::string> mWarnings;
};

/// With control characters spelled, so that a tensor's name cannot steer a terminal. All text here goes through it.
std::string printable(std::string_view raw);
void printLine(std::string const& line = "");

using Table = std::vector<driver::Strings>;

/// Columns are aligned on the left.
void printTable(Table const& rows, std::string const& indent = "");

/// The first `count` elements, between blanks.
std::string elementsText(Array const& array, int64_t count = INT64_MAX);
/// "44.6 MiB"
std::string formatBytes(uint64_t bytes);
/// `word`, quoted where a shell needs that.
std::string shellWord(std::string const& word);

} // namespace kiln::command
