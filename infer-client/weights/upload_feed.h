#pragma once

#include <memory>
#include <span>

#include "infer-client/weights/tile_feed.h"
#include "infer-client/weights/uploader.h"

namespace shardd::infer {

// For a device with memory of its own. Resident tiles are uploaded once, and the others pass
// through a ring there. The host runs ahead of the device, so an upload overlaps the arithmetic on
// the tiles before it. `link` must outlive the feed.
std::unique_ptr<TileFeed> OpenUploadFeed(const ChannelOpener& open, std::span<const Rows> tiles,
                                         const Plan& plan, const HostPlan& host, Link& link,
                                         Uploader::Route route);

}  // namespace shardd::infer
