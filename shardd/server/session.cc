#include "shardd/server/session.h"

#include <deque>

#include "shardd/base/queue.h"

namespace shardd {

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
      const Range range{
          .tensor = fetch->tensor(), .offset = fetch->offset(), .length = fetch->length()};
      ram_.Acquire(model_, range, fetch->keep(),
                   [self = shared_from_this(), id = fetch->id()](auto lease) {
                     self->Deliver(id, std::move(lease));
                   });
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
    const std::vector<Tensor>& tensors = model_->manifest().tensors;
    if (fetch.tensor() >= tensors.size()) {
      Fail(ErrorCode::kInvalid, "the model has no tensor number {}", fetch.tensor());
    }
    const Tensor& tensor = tensors[fetch.tensor()];
    if (fetch.length() == 0 || fetch.offset() > tensor.size ||
        fetch.length() > tensor.size - fetch.offset()) {
      Fail(ErrorCode::kInvalid, "{} bytes at offset {} are not inside tensor {}, which has {}",
           fetch.length(), fetch.offset(), tensor.name, tensor.size);
    }
    if (fetch.length() > kLargestFetch || LeaseCost(fetch.length()) > *window_) {
      Fail(ErrorCode::kExhausted, "a fetch of {} is over the limit of {} or the window of {}",
           FormatSize(fetch.length()), FormatSize(kLargestFetch), FormatSize(*window_));
    }
  }

  std::optional<v1::Fetch> TakeNextThatFits() {
    const std::scoped_lock lock(mutex_);
    if (closed_ || waiting_.empty()) return std::nullopt;
    const uint64_t cost = LeaseCost(waiting_.front().length());
    if (filled_ + cost > *window_) return std::nullopt;
    filled_ += cost;
    v1::Fetch fetch = std::move(waiting_.front());
    waiting_.pop_front();
    return fetch;
  }

  void Deliver(uint64_t id, std::expected<RamTier::Lease, Error> outcome) {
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
    answers.Push({.id = id, .value = std::move(lease)});
    const std::scoped_lock lock(mutex_);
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
  uint64_t filled_ = 0;
  bool finishing_ = false;
  bool closed_ = false;
};

v1::ReadReply Session::Answer::ToReply() const {
  v1::ReadReply reply;
  reply.set_id(id);
  if (const auto* window = std::get_if<Window>(&value)) reply.set_window(window->bytes);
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
  return state_->answers.Pop();
}

void Session::Finish() { state_->Finish(); }

void Session::End(const Error& error) { state_->End(0, error); }

void Session::Close() { state_->Close(); }

}  // namespace shardd
