// Runs every offer of a back end's tactics against the reference.
#pragma once

#include "tools/conformance/scene.h"

#include <set>

namespace kiln::test {

struct TacticEntry {
    std::string name;
    std::string op;
    std::string device;

    bool servesOn(std::string const& backend) const { return device == backend || device == "*"; }
};

/// What the loaded plugins register.
struct Inventory {
    std::vector<std::string> backends;
    std::vector<TacticEntry> tactics;

    explicit Inventory(Host const& host);
};

struct Trial {
    std::string op;
    Case const* scenario;
    std::string precision;
};

/// The trials of one op's cases.
std::vector<Trial> trialsOf(std::string const& op);

struct Verdict {
    /// As "tactic/variant".
    std::vector<std::string> offers;
    std::vector<std::string> failures;
    /// The op of each step that was built, as "op+program" if it has one.
    std::set<std::string> steps;
};

class Checker {
public:
    /// `settings` name the back end. Only the offers of `tactics` are forced in turn.
    Checker(Host const& host, Settings settings, std::vector<TacticEntry> tactics);

    std::vector<TacticEntry> const& tactics() const { return mTactics; }
    /// False for a device that only compiles.
    bool canRun() const { return mDevice.traits().canRun; }
    bool supports(std::string const& precision) const;

    /// The tactics that make an offer. It compiles and runs nothing when there is one.
    std::set<std::string> bidders(Trial const& trial) const;
    /// Builds once for each offer, and once if there is none. A device that cannot run leaves out the offers
    /// whose kernels it has compiled before, unless `isThorough`.
    Verdict check(Trial const& trial, bool isThorough = false);

private:
    BuildOptions optionsFor(Trial const& trial, Scene const& scene, VSelector& selector) const;

    Host const& mHost;
    Settings mSettings;
    std::vector<TacticEntry> mTactics;
    VDevice& mDevice;
    std::set<std::string> mCompiled;
};

} // namespace kiln::test
