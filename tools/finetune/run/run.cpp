#include "run/run.hpp"

#include "common/outputs.hpp"
#include "model/token_rows.hpp"
#include "run/console.hpp"
#include "run/samples.hpp"
#include "run/stop_signals.hpp"
#include "run/train_plan.hpp"
#include "train/adapter.hpp"
#include "train/checkpoint.hpp"
#include "train/loss_curve.hpp"
#include "train/model_folder.hpp"
#include "train/output_folder.hpp"
#include "train/step_log.hpp"
#include "train/stopwatch.hpp"

namespace finetune {
namespace {

namespace fs = std::filesystem;
using xdna_gemm::cli::refuse_overwriting;

constexpr double default_save_interval_seconds = 600;

bool may_proceed() { return StopSignals::received() == 0; }

void warn(std::string_view cause) { note(fmt::format("xdna-finetune: warning: {}", cause)); }

class Run {
 public:
  explicit Run(const TrainCommand& command) : command_(command) {
    if (command.log) {
      refuse_overwriting(*command.log, model_files(command.model));
      refuse_overwriting(*command.log, plan_.inputs());
      refuse_overwriting(*command.log, out_.files());
    }
    if (!command.overwrite) check_out();
    if (command.log && !command.overwrite && !(command.resume && is_step_log(*command.log)))
      xdna_gemm::cli::refuse_existing(*command.log);
  }

  TrainReport execute() {
    note(plan_.describe());
    // The decoder's packed weights and the optimiser's state are never in memory together.
    const Parameters weights = train(resumes() ? resumed_state() : fresh_state());
    if (may_proceed()) report_.sample.after = sample(weights, "After");
    if (!report_.finished) {
      report_.stop_signal = StopSignals::received();
      report_.stop_advice = describe_stop();
    }
    return report_;
  }

  std::string describe_checkpoint() const {
    if (!saved_steps_) return "nothing was saved";
    return fmt::format("{} still holds step {}", out_.checkpoint().string(), *saved_steps_);
  }

 private:
  bool resumes() const { return plan_.stored.has_value(); }

  void check_out() const {
    out_.check_no_foreign_files();
    if (!command_.resume) out_.check_no_result();
    if (command_.resume && !resumes() && out_.holds_own_model()) {
      fail(ErrorCode::invalid_argument,
           "cannot resume: {0} holds a model but no checkpoint, which a short run keeps only with "
           "--save-every. "
           "To train it further, give --model {0} and another --out; to start again, drop --resume",
           command_.out.string());
    }
  }

  std::string describe_stop() const {
    if (report_.steps_done == 0) return "Stopped before the first step: nothing was saved";
    return fmt::format("Stopped after step {} of {}: repeat the command with --resume to go on{}",
                       report_.steps_done, settings_.steps,
                       keeps_old_model_ ? ". The finished model stays in place until then" : "");
  }

  // Those that are trained.
  Parameters load_initial_weights() {
    if (!plan_.trained.lora) {
      Parameters weights = load_weights(command_.model);
      identity_ = plan_.identify(weights, nullptr);
      return weights;
    }
    if (!frozen_) frozen_ = load_frozen_weights(command_.model, plan_.backends);
    Parameters adapter = new_adapter(plan_.trained, settings_.seed);
    start_token_rows(*frozen_, plan_.known_end_tokens().front(), adapter);
    if (command_.adapter)
      copy_adapter(load_adapter(*command_.adapter, plan_.model.config, command_.model), adapter);
    identity_ = plan_.identify(*frozen_, &adapter);
    return adapter;
  }

  TrainingState resumed_state() {
    const Checkpoint checkpoint(out_.checkpoint());
    if (checkpoint.steps_done() > settings_.steps) {
      fail(ErrorCode::invalid_argument, "{} is at step {}, which is past --steps {}",
           out_.checkpoint().string(), checkpoint.steps_done(), settings_.steps);
    }
    load_initial_weights();  // for their fingerprint
    TrainingState state = checkpoint.load(plan_.trained, identity_, command_.allow_new_data);
    if (const auto change = checkpoint.change_of_data(identity_))
      note(fmt::format("Going on with new data, on which validation starts afresh: {}", *change));
    // A checkpoint may hold the best of steps that are all worse than the start.
    if (settings_.keep_best && state.validation_losses.contains(0) && state.best_step() == 0) {
      state.best_weights.reset();
      state.best_weights = load_initial_weights();
    }
    context_.keep_share_choices(checkpoint.share_choices());
    saved_steps_ = state.steps_done();
    note(fmt::format("Resuming after step {}", state.steps_done()));
    return state;
  }

  TrainingState fresh_state() {
    if (command_.resume) note(fmt::format("{} has no checkpoint: starting at step 1", command_.out.string()));
    Parameters weights = load_initial_weights();
    report_.sample.before = sample(weights, "Before");
    return TrainingState(std::move(weights));
  }

  Parameters train(TrainingState state) {
    if (command_.log) log_.emplace(*command_.log, state.history, warn);
    Trainer trainer(state, plan_.batches, settings_, plan_.backends, frozen_ ? &*frozen_ : nullptr);
    const StopSignals signals;
    if (state.steps_done() == 0) report_.validation_loss.before = validate(trainer);
    take_steps(trainer, state);

    // The last update has not yet been seen to give a finite loss.
    saving_on_fault(state, [&] {
      report_.validation_loss.after = validate(trainer);
      if (!report_.validation_loss.after) trainer.check_next_loss();
    });
    report_.steps_done = state.steps_done();
    report_.finished = state.steps_done() == settings_.steps;
    report_.validation_losses = state.validation_losses;
    if (state.best_weights) report_.best_step = state.best_step();
    if (state.steps_done() > 0) save_at_end(state);
    if (!state.history.empty()) report_.last_loss = state.history.back().loss;
    return std::move(state.best_weights ? *state.best_weights : state.weights);
  }

  void take_steps(Trainer& trainer, const TrainingState& state) {
    ProgressLine progress;
    Index tokens = 0;
    while (state.steps_done() < settings_.steps) {
      bool has_gradients = false;
      saving_on_fault(state, [&] {
        if (validation_is_due(state) && !validate(trainer)) return;
        trainer.model().profile() = report_.profile;  // without the validations
        has_gradients = trainer.compute_gradients(may_proceed);
      });
      if (!has_gradients) return;
      if (save_is_due(state.steps_done())) save_on_the_way(state);
      const StepRecord record = trainer.update();
      if (log_) log_->append(record);

      report_.profile = trainer.model().profile();
      report_.step_seconds += record.milliseconds / 1000.0;
      tokens += trainer.step_tokens();
      report_.tokens_per_second = tokens / report_.step_seconds;
      const double seconds_left =
          report_.step_seconds / ++report_.steps_run * (settings_.steps - state.steps_done());
      const bool validates = settings_.validate_every && !state.validation_losses.empty();
      progress.show(fmt::format(
          "step {}/{}  loss {:.4f}{}  {:.0f} tokens/s  {} left", state.steps_done(), settings_.steps,
          record.loss,
          validates ? fmt::format("  validation {:.4f}", state.validation_losses.rbegin()->second) : "",
          report_.tokens_per_second, format_duration(seconds_left)));
    }
  }

  bool validation_is_due(const TrainingState& state) const {
    return settings_.validate_every && state.steps_done() % *settings_.validate_every == 0 &&
           !state.validation_losses.contains(state.steps_done());
  }

  bool save_is_due(Index steps_done) const {
    if (report_.steps_run == 0) return false;
    if (command_.save_every_steps) return steps_done % *command_.save_every_steps == 0;
    return since_saved_.seconds() >= default_save_interval_seconds;
  }

  // The disk may have room again by the next one.
  void save_on_the_way(const TrainingState& state) {
    try {
      timed_save([&] {
        save_state(state);
        save_model(state);
      });
    } catch (const xdna_gemm::Error& error) {
      if (error.code() != ErrorCode::io) throw;
      warn(fmt::format("{}; training goes on, and {}", error.what(), describe_checkpoint()));
    }
  }

  // A pass changes no weight, so its fault, such as a lost NPU or a touched model, need not cost a step.
  // Only the checkpoint is saved, since the last update has not been seen to give a finite loss.
  void saving_on_fault(const TrainingState& state, const std::function<void()>& passes) try {
    passes();
  } catch (const xdna_gemm::Error& fault) {
    try {
      if (state.steps_done() > saved_steps_.value_or(0)) save_state(state);
    } catch (const xdna_gemm::Error& error) {
      warn(error.what());
    }
    if (!saved_steps_) throw;
    fail(fault.code(), "{}. Then repeat the command with --resume: {}", fault.what(), describe_checkpoint());
  }

  // The checkpoint goes first: a resume can make the model again from it. It is three times the model's size,
  // which a short run that is complete can do without.
  void save_at_end(const TrainingState& state) {
    if (!may_proceed()) note("Saving before stopping");
    const bool with_checkpoint =
        !report_.finished || saved_steps_ || command_.save_every_steps || command_.resume;
    timed_save([&] {
      try {
        if (with_checkpoint) save_state(state);
      } catch (const xdna_gemm::Error& error) {
        warn(fmt::format("{}; trying to save the model alone", error.what()));
        save_model(state);
        throw;
      }
      save_model(state);
      if (!with_checkpoint) fs::remove(out_.checkpoint());  // an earlier run's
    });
  }

  void timed_save(const std::function<void()>& save) {
    since_saved_ = {};
    save();
    report_.saving_seconds += std::exchange(since_saved_, {}).seconds();
  }

  void save_state(const TrainingState& state) {
    out_.make_way_for_checkpoint();
    save_checkpoint(out_.checkpoint(), state, identity_, settings_.steps, context_.share_choices());
    saved_steps_ = state.steps_done();
  }

  void save_model(const TrainingState& state) const {
    const bool finished = state.steps_done() == settings_.steps;
    if (keeps_old_model_ && !finished) return;
    out_.save_model(state.best_weights ? *state.best_weights : state.weights, finished,
                    loss_curve_svg(state.history, state.validation_losses));
  }

  std::optional<double> validate(Trainer& trainer) const {
    if (plan_.validation.size() == 0) return std::nullopt;
    ProgressLine progress;
    const Index targets = plan_.validation.scored_count();
    const auto loss = plan_.validation.mean_loss(trainer.model(), settings_.batch, [&](Index done) {
      progress.show(fmt::format("validating: {}/{} tokens", done, targets));
      return may_proceed();
    });
    if (loss) trainer.record_validation(*loss);
    return loss;
  }

  std::optional<std::string> sample(const Parameters& trained, std::string_view when) {
    return frozen_ ? samples_.take(*frozen_, &trained, when) : samples_.take(trained, nullptr, when);
  }

  // Nothing is created until the inputs have been read.
  const TrainCommand& command_;
  TrainPlan plan_{command_};
  const Settings& settings_ = plan_.settings;
  const xdna_gemm::Context& context_ = plan_.backends.main;
  Samples samples_{command_, plan_};
  const OutputFolder out_{command_.out,   command_.model, plan_.trained,
                          plan_.inputs(), note,           plan_.chat_changes()};
  const bool keeps_old_model_ =
      !command_.overwrite && out_.holds_finished_model();  // until this run finishes

  std::optional<Parameters> frozen_;  // under an adapter
  RunIdentity identity_;
  std::optional<StepLog> log_;
  std::optional<Index> saved_steps_;
  Stopwatch since_saved_;
  TrainReport report_{.context = context_,
                      .memory_bytes = plan_.memory_bytes,
                      .out = command_.out,
                      .data_notes = plan_.data.notes,
                      .is_adapter = plan_.trained.lora.has_value(),
                      .has_chat_template = plan_.model.chat.exists()};
};

}  // namespace

TrainReport run_training(const TrainCommand& command) {
  Run run(command);
  try {
    return run.execute();
  } catch (const Diverged& error) {
    throw Diverged(fmt::format("{}, and {}", error.what(), run.describe_checkpoint()));
  }
}

}  // namespace finetune
