// What each target defines, and what the targets share.
#pragma once

#include <kiln/sdk/host.h>

#include <string_view>

namespace kiln::fuzz {

/// Reads one file. It may refuse it by throwing an Error; anything else that goes wrong is a finding.
void read(std::string_view file);

/// read(), with the reason for a refusal; empty when there is none. Aborts on a reason that tells a user nothing.
std::string refusalOf(std::string_view file);

/// Aborts unless the claim holds.
void require(bool holds, std::string const& claim);

/// For one thread on the CPU.
Host const& host();

/// A plan, saved graph or timing cache with its size and checksum put right, so that changes reach its contents.
std::string resealed(std::string_view file);

} // namespace kiln::fuzz
