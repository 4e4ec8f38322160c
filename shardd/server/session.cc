#include "shardd/server/session.h"

#include <deque>

#include "shardd/base/queue.h"
#include "shardd/cache/origin_watch.h"

namespace shardd {

void CheckRange(const Manifest& manifest, const Range& range) {
  if (range.tensor >= manifest.tensors.size()) {
    Fail(ErrorCode::kInvalid, "the model has no tensor number {}", range.tensor);
  }
  const Tensor& tensor = manifest.tensors[range.tensor];
  if (range.length == 0 || range.offset > tensor.size ||
      range.length > tensor.size - range.offset) {
    Fail(ErrorCode::kInvalid, "{} bytes at offset {} are not inside tensor {}, which has {}",
         range.length, range.offset, tensor.name, tensor.size);
  }
  if (range.length > kLargestFetch) {
    Fail(ErrorCode::kExhausted, "a fetch of {} is over the limit of {}", FormatSize(range.length),
         FormatSize(kLargestFetch));
  }
}

class Session::State : public std::enable_shared_from_this<State> {
 public:
  State(RamTier& ram, ModelFinder find_model) : ram_(ram), find_model_(std::move(find_model)) {}

  void Attach(const v1::Attach& request) {
    if (model_) Fail(ErrorCode::kInvalid, "a session can attach only once");
    CheckProtocol(request.protocol(), "the client");
    std::shared_ptr<const Model> model = find_model_(Digest::FromBytes(request.model()));
    window_ = ram_.Reserve(request.least_window(), request.wanted_window());
    model_ = std::move(model);
    answers.Push({.value = Window{*window_}});
  }

  void Enqueue(const v1::Fetch& fetch) {
    constexpr size_t kMostUnanswered = 100'000;
    CheckFetch(fetch);
    const std::scoped_lock lock(mutex_);
    if (++unanswered_ > kMostUnanswered) {
      Fail(ErrorCode::kExhausted, "a session may have at most {} fetches waiting", kMostUnanswered);
    }
    waiting_.push_back(fetch);
  }

  // Starts the waiting fetches that the window has room for, in order.
  void Dispatch() {
    while (const std::optional<v1::Fetch> fetch = TakeNextThatFits()) {
      const Tensor* to_compress =
          fetch->compress() ? &model_->manifest().tensors[fetch->tensor()] : nullptr;
      ram_.Acquire(model_, RangeOf(*fetch), fetch->keep(),
                   [self = shared_from_this(), id = fetch->id(), to_compress](auto lease) {
                     self->Deliver(id, to_compress, std::move(lease));
                   });
    }
  }

  // Call it now and then while there is no answer.
  void MindTheWait() {
    constexpr std::chrono::seconds kBetweenNotices(60);
    const OriginWatch* watch = ram_.watch();
    std::unique_lock lock(mutex_);
    const Duration waited = Clock::now() - waiting_since_;
    if (watch == nullptr || under_way_ == 0) return;
    lock.unlock();
    if (waited > watch->timeout()) {
      End(0, watch->TimedOut());
    } else if (waited > OriginWatch::kNotable && watch->stalled_for() > Duration() &&
               Clock::now() > next_notice_) {
      answers.Push({.value = Notice{watch->Notice(waited)}});
      next_notice_ = Clock::now() + kBetweenNotices;
    }
  }

  void End(uint64_t id, const Error& error) {
    answers.Push({.id = id, .value = error});
    Close();
  }

  void Finish() {
    const std::scoped_lock lock(mutex_);
    finishing_ = true;
    if (unanswered_ == 0) answers.Close();
  }

  void Close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    answers.Close();
  }

  Queue<Answer> answers;

 private:
  void CheckFetch(const v1::Fetch& fetch) const {
    if (!model_) Fail(ErrorCode::kInvalid, "a session must attach before it fetches");
    CheckRange(model_->manifest(), RangeOf(fetch));
    if (LeaseCost(fetch.length()) > *window_) {
      Fail(ErrorCode::kExhausted, "a fetch of {} is over the window of {}",
           FormatSize(fetch.length()), FormatSize(*window_));
    }
  }

  static Range RangeOf(const v1::Fetch& fetch) {
    return {.tensor = fetch.tensor(), .offset = fetch.offset(), .length = fetch.length()};
  }

  std::optional<v1::Fetch> TakeNextThatFits() {
    const std::scoped_lock lock(mutex_);
    if (closed_ || waiting_.empty()) return std::nullopt;
    const uint64_t cost = LeaseCost(waiting_.front().length());
    if (filled_ + cost > *window_) return std::nullopt;
    filled_ += cost;
    if (under_way_++ == 0) waiting_since_ = Clock::now();
    v1::Fetch fetch = std::move(waiting_.front());
    waiting_.pop_front();
    return fetch;
  }

  void Deliver(uint64_t id, const Tensor* to_compress,
               std::expected<RamTier::Lease, Error> outcome) {
    if (!outcome) {
      End(id, outcome.error());
      return;
    }
    RamTier::Lease lease = std::move(*outcome);
    const RamTier::Leased* leased = lease.get();
    const uint64_t cost = LeaseCost(leased->length);
    if (leased->kept) {
      Refund(cost);
    } else {
      lease = {leased, [self = shared_from_this(), inner = lease, cost](const auto*) mutable {
                 inner.reset();
                 self->Refund(cost);
                 self->Dispatch();
               }};
    }
    answers.Push({.id = id, .value = std::move(lease), .to_compress = to_compress});
    const std::scoped_lock lock(mutex_);
    --under_way_;
    waiting_since_ = Clock::now();
    if (--unanswered_ == 0 && finishing_) answers.Close();
  }

  void Refund(uint64_t cost) {
    const std::scoped_lock lock(mutex_);
    filled_ -= cost;
  }

  RamTier& ram_;
  ModelFinder find_model_;
  // Both are set once, before any fetch.
  std::shared_ptr<const Model> model_;
  RamTier::Reservation window_;

  std::mutex mutex_;
  std::deque<v1::Fetch> waiting_;
  size_t unanswered_ = 0;
  size_t under_way_ = 0;
  Clock::time_point waiting_since_;
  Clock::time_point next_notice_;  // Only the thread that takes answers uses it.
  uint64_t filled_ = 0;
  bool finishing_ = false;
  bool closed_ = false;
};

v1::ReadReply Session::Answer::ToReply() const {
  v1::ReadReply reply;
  reply.set_id(id);
  if (const auto* window = std::get_if<Window>(&value)) reply.set_window(window->bytes);
  if (const auto* notice = std::get_if<Notice>(&value)) reply.set_notice(notice->text);
  if (const auto* error = std::get_if<Error>(&value)) {
    reply.mutable_failure()->set_code(static_cast<uint32_t>(error->code()));
    reply.mutable_failure()->set_message(error->what());
  }
  return reply;
}

Session::Session(RamTier& ram, ModelFinder find_model)
    : state_(std::make_shared<State>(ram, std::move(find_model))) {}

Session::~Session() {
  Close();
  while (state_->answers.Pop()) {  // Their leases point back at the state.
  }
}

void Session::Handle(const v1::ReadRequest& request) {
  try {
    if (request.has_attach()) state_->Attach(request.attach());
    for (const v1::Fetch& fetch : request.fetch()) state_->Enqueue(fetch);
    state_->Dispatch();
  } catch (const std::exception& exception) {
    End(Error::From(exception));
  }
}

std::optional<Session::Answer> Session::NextAnswer() {
  state_->Dispatch();  // A kept lease gives its room back as it is answered.
  while (!state_->answers.is_closed()) {
    if (std::optional<Answer> answer = state_->answers.PopWithin(std::chrono::seconds(1)))
      return answer;
    state_->MindTheWait();
  }
  return state_->answers.Pop();
}

void Session::Finish() { state_->Finish(); }

void Session::End(const Error& error) { state_->End(0, error); }

void Session::Close() { state_->Close(); }

}  // namespace shardd
