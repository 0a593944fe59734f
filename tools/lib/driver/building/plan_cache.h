// Keeps the plans that integrations build, so that a model is built once for a machine and not once for a process.
#pragma once

#include <kiln/sdk/host.h>

#include <functional>
#include <string_view>

namespace kiln::driver {

std::string digestOf(std::string_view bytes);

/// Where the plan of `model` belongs, which is the model's bytes or a digest of them. `host` was made with `stated`.
/// Empty for a build that reads data, whose contents would be no part of the name.
std::string cachedPlanPath(Host const& host, Settings const& stated, Span<char> model);
/// Null where there is none. A plan that is damaged, or that another process has just removed, is as good as none.
Owned<VEngine> loadCachedPlan(Host const& host, std::string const& path);
/// It only warns of a failure. Past the cache's limit, the plans that were used longest ago go.
void keepPlan(Span<char> plan, std::string const& path, VLog& log);
/// The three together: from the cache, or else from `build` and into it.
Owned<VEngine> cachedEngine(Host const& host, Settings const& stated, Span<char> model, VLog& log,
                            std::function<Owned<VEngine>()> const& build);

} // namespace kiln::driver
