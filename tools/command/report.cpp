#include "tools/command/report.h"

#include "report_page.h"

namespace kiln::command {

std::string reportPage(std::string const& title, Json const& engine, Json const& bench,
                       driver::TimingsWatcher const& watcher) {
    Json offers = Json::array();
    for (auto const& [step, timed] : watcher.offers) {
        for (driver::TimedOffer const& offer : timed) {
            offers.push_back(
                {{"step", step}, {"tactic", offer.tactic}, {"variant", offer.variant}, {"ms", offer.milliseconds}});
        }
    }
    // Without "<", no name can end the element that holds the data. The page's scripts only ever show it as text.
    std::string const data = driver::join(
        driver::split(jsonText({{"title", title}, {"engine", engine}, {"bench", bench}, {"offers", offers}}), "<"),
        "\\u003c");
    std::string page = kReportPage;
    constexpr std::string_view kPlace = "{{data}}";
    return page.replace(page.find(kPlace), kPlace.size(), data);
}

} // namespace kiln::command
