//! A target context and what drafts for it, kept in step.

use anyhow::{Context as _, Result};
use llama_cpp_sys_2 as sys;

use super::drafter::{Drafter, Method};
use crate::engine::context::{Chunk, Context, WINDOW_ONLY};
use crate::engine::model::{Load, Model};
use crate::engine::protocol::{Event, Work};
use crate::engine::shape::{Shape, parameters};
use crate::engine::sizing::{self, Demand};
use crate::engine::weights::{self, Fitting, Weights};
use crate::options::{CacheLayout, CacheType, Offload, Settings, SpecType};

/// The fields are dropped in their order, which is the one that llama.cpp needs.
pub struct Team {
    pub drafter: Option<Drafter>,
    draft: Option<Context>,
    pub target: Context,
    pub longest_draft: usize,
    is_draft_recurrent: bool,
}

/// The recurrent states of one slot before a draft. A context that can simply drop a tail has none.
#[derive(Default)]
pub struct Checkpoint {
    target: Option<Vec<u8>>,
    draft: Option<Vec<u8>>,
}

/// Each stream has room for its longest reply from the start, as in llama-server.
fn shape_for(work: &Work, longest_draft: u32) -> Shape {
    let need = |request| {
        let sequence = sizing::sequence_of(request);
        (sequence.tokens.len() + sequence.room).min(request.context as usize) as u32
    };
    let cells = work.requests.iter().map(need).max().unwrap_or(1) + longest_draft + 1;

    let replies: usize = work
        .requests
        .iter()
        .map(|request| request.budgets.len())
        .sum();
    let slots = work.sharing.parallel.unwrap_or(1).min(replies as u32);
    let layout = work.settings.cache_layout.unwrap_or(CacheLayout::Separate);
    let sharers = if layout == CacheLayout::Unified {
        slots
    } else {
        1
    };

    Shape {
        layout,
        scored_rows: slots * longest_draft,
        ..Shape::of(&work.settings, cells * sharers, slots)
    }
}

/// A draft is small, so it goes to the GPUs whole, with an ordinary cache.
fn draft_context(work: &Work, target: &Context) -> Result<Option<Context>> {
    let kind = work.settings.speculation.kind();
    if !kind.has_weights() {
        return Ok(None);
    }

    let Offload {
        device,
        with_mtp_head,
        ..
    } = work.settings.offload.clone();
    let offload = Offload {
        device,
        with_mtp_head,
        ..Offload::default()
    };
    let model = match &work.draft {
        Some(path) => Model::load(path, &offload, Load::Weights).context("the draft")?,
        None => target.model.clone(),
    };

    let settings = Settings {
        cache_type_k: CacheType::F16,
        cache_type_v: CacheType::F16,
        ..work.settings.clone()
    };
    let drafts_in_blocks = matches!(kind, SpecType::DFlash | SpecType::DSpark);
    let shape = Shape {
        scored_rows: if drafts_in_blocks {
            target.shape.scored_rows
        } else {
            0
        },
        ..target.shape
    };

    let mut params = parameters(&model, &settings, &shape)?;
    params.ctx_other = target.raw.as_ptr();
    params.n_outputs_max_per_seq = shape.logit_rows() / shape.slots;
    if kind == SpecType::Mtp {
        params.ctx_type = sys::LLAMA_CONTEXT_TYPE_MTP;
    }
    Context::with(&model, &settings, &shape, params)
        .map(Some)
        .context("the draft")
}

fn target_context(
    weights: &mut Weights,
    work: &Work,
    shape: &Shape,
    snapshots: u32,
    emit: &mut dyn FnMut(Event),
) -> Result<Context> {
    let mut settings = work.settings.clone();
    let draft_bytes = work
        .draft
        .iter()
        .filter_map(|path| path.metadata().ok())
        .map(|file| file.len())
        .sum::<u64>();
    settings.offload.fit_target =
        Some(((settings.offload.margin() + draft_bytes + draft_bytes / 2) >> 20) as u32);

    let fitting = match settings.offload.fits_replies() {
        true => Fitting::IfNeeded(Demand {
            least: *shape,
            wanted_cells: shape.cells,
        }),
        false => Fitting::Off,
    };
    let placed = weights.place(&settings, fitting)?;
    let needed = placed.estimate(&settings, shape)?;
    weights::insist_on_room(&needed, shape.cells)?;
    placed
        .whereabouts(&needed)
        .into_iter()
        .for_each(|note| emit(Event::Note(note)));

    let model = placed.load()?.model;
    let mut params = parameters(&model, &settings, shape)?;
    params.n_rs_seq = snapshots;
    Context::with(&model, &settings, shape, params)
}

impl Team {
    pub fn open(weights: &mut Weights, work: &Work, emit: &mut dyn FnMut(Event)) -> Result<Team> {
        let method = Method::of(work.settings.speculation)?;
        let shape = shape_for(work, method.longest_draft());
        let target = target_context(weights, work, &shape, method.snapshots(), emit)?;
        let draft = draft_context(work, &target)?;
        let drafter = work
            .settings
            .speculation
            .spec_type
            .map(|_| Drafter::new(&method, &target, draft.as_ref()));

        // A sliding window keeps one micro-batch beyond itself, so only that much can be dropped again.
        let room = target.n_ubatch.min(target.n_batch) / shape.slots;
        let asked = work
            .settings
            .speculation
            .spec_draft_n_max
            .unwrap_or(u32::MAX);
        // An MTP head's own cache has attention alone, whatever its model has.
        let is_whole_model = work.settings.speculation.kind() == SpecType::Simple;
        Ok(Team {
            is_draft_recurrent: is_whole_model
                && draft
                    .as_ref()
                    .is_some_and(|own| own.model.has_recurrent_state()),
            drafter: drafter.transpose()?,
            longest_draft: method
                .longest_draft()
                .min(asked)
                .min(room.saturating_sub(1)) as usize,
            draft,
            target,
        })
    }

    pub fn memory_bytes(&self) -> u64 {
        let bytes = |context: &Context, has_own_weights: bool| -> u64 {
            let buffers = context.buffers().into_iter();
            buffers
                .map(|own| own.cache + own.compute + u64::from(has_own_weights) * own.weights)
                .sum()
        };
        let of_draft = |draft: &Context| {
            bytes(
                draft,
                !std::rc::Rc::ptr_eq(&draft.model, &self.target.model),
            )
        };
        bytes(&self.target, true) + self.draft.as_ref().map_or(0, of_draft)
    }

    pub fn decode(&mut self, chunks: &[Chunk]) -> Result<()> {
        self.target.decode(chunks)?;
        self.drafter
            .iter_mut()
            .try_for_each(|drafter| drafter.follow(chunks))
    }

    pub fn truncate(&mut self, slot: u32, length: usize) -> Result<()> {
        self.draft
            .iter_mut()
            .try_for_each(|draft| draft.truncate(slot, length))?;
        self.target.truncate(slot, length)
    }

    pub fn before_drafting(&mut self, slot: u32) -> Result<Checkpoint> {
        let recurrent = self.draft.as_mut().filter(|_| self.is_draft_recurrent);
        let draft = recurrent.map(|draft| draft.save(slot, WINDOW_ONLY));
        Ok(Checkpoint {
            target: None,
            draft: draft.transpose()?,
        })
    }

    /// Takes the draft's own tokens out of its cache, since the target's batch will bring them again.
    pub fn after_drafting(
        &mut self,
        slot: u32,
        length: usize,
        drafted: usize,
        checkpoint: &mut Checkpoint,
    ) -> Result<()> {
        if let Some(draft) = &mut self.draft {
            checkpoint
                .draft
                .iter()
                .try_for_each(|state| draft.restore(slot, state, WINDOW_ONLY))?;
            draft.truncate(slot, length)?;
        }

        // A recurrent draft has the whole batch replayed, which is further back than the target's snapshots go.
        let reach = drafted + usize::from(checkpoint.draft.is_some());
        if drafted > 0 && self.target.model.has_recurrent_state() && reach > self.target.snapshots()
        {
            checkpoint.target = Some(self.target.save(slot, WINDOW_ONLY)?);
        }
        Ok(())
    }

    /// Drops the rejected tokens from a slot that held `before` tokens and should now hold `wanted`. Gives the number
    /// that it does hold, which after a checkpoint is `before` again.
    pub fn rewind(
        &mut self,
        slot: u32,
        before: usize,
        wanted: usize,
        checkpoint: &Checkpoint,
    ) -> Result<usize> {
        if let Some(state) = &checkpoint.target {
            self.target.restore(slot, state, WINDOW_ONLY)?;
        }
        if let Some((draft, state)) = self.draft.as_mut().zip(checkpoint.draft.as_ref()) {
            draft.restore(slot, state, WINDOW_ONLY)?;
        }

        let is_restored = checkpoint.target.is_some() || checkpoint.draft.is_some();
        let length = if is_restored { before } else { wanted };
        self.truncate(slot, length)?;
        Ok(length)
    }
}
