//! What the host has acknowledged, what was in flight when it died, and what can be asked of it next.

use std::collections::BTreeMap;

use fastrand::Rng;
use foldhost::Event;
use serde_json::Value;

use super::projections::{Module, PROJECTIONS};
use super::steps::{Input, Kind, Step};

const STREAMS: u64 = 9;

/// An input that has been acknowledged.
#[derive(Clone)]
pub struct Written {
    pub input: Input,
    pub by: Kind,
    /// Its position and revision. An import does not tell them, so the next check fills them in.
    pub place: Option<(u64, u64)>,
    pub is_deleted: bool,
}

#[derive(Clone, Default)]
pub struct Ledger {
    /// By number.
    pub written: BTreeMap<u64, Written>,
    /// Each projection's module and version.
    pub live: BTreeMap<&'static str, (Module, u64)>,
    pub in_flight: Vec<Step>,
    /// The emitted events that a check has found on the disk.
    pub emitted: Vec<Event>,
    pub last_deleted: Option<Input>,
    pub numbers: u64,
}

impl Ledger {
    pub fn note(&mut self, step: Step, answer: Option<Value>) {
        let Some(answer) = answer else { return self.in_flight.push(step) };
        let by = step.kind();
        match step {
            Step::Append(inputs) | Step::Import(inputs) => {
                for (nth, input) in inputs.into_iter().enumerate() {
                    let receipt = answer.get("receipts").map_or(&answer, |all| &all[nth]);
                    let place = receipt["position"].as_u64().zip(receipt["revision"].as_u64());
                    assert_eq!(place.is_some(), by == Kind::Append, "{answer}");
                    self.written
                        .insert(input.number, Written { input, by, place, is_deleted: false });
                }
            }
            Step::Deploy(name, module) | Step::Takeover(name, module) => {
                self.live.insert(name, (module, answer["version"].as_u64().unwrap()));
            }
            Step::Delete(inputs, _) => {
                for input in inputs {
                    self.written.get_mut(&input.number).unwrap().is_deleted = true;
                    self.last_deleted = Some(input);
                }
            }
            Step::Remove(name) => _ = self.live.remove(name),
            Step::Rebuild(_) | Step::Fold(_) => {}
        }
    }

    pub fn input(&mut self, stream: String) -> Input {
        self.numbers += 1;
        Input { number: self.numbers, stream }
    }

    pub fn append(&mut self, streams: u64, random: &mut Rng) -> Step {
        let first = random.u64(..STREAMS);
        let names = (first..first + streams).map(|nth| format!("in-{}", nth % STREAMS));
        Step::Append(names.map(|name| self.input(name)).collect())
    }

    /// Half of the rows go to streams that nothing else writes, which can so be deleted whole.
    fn import(&mut self, random: &mut Rng) -> Step {
        let file = self.numbers;
        let row = |_| match (random.bool(), random.u64(..STREAMS)) {
            (true, nth) => self.input(format!("in-{nth}")),
            (false, nth) => self.input(format!("in-file{file}-{}", nth % 3)),
        };
        Step::Import((0..20 + file * 37 % 100).map(row).collect())
    }

    fn delete(&self, random: &mut Rng) -> Option<Step> {
        let left = || self.written.values().filter(|it| !it.is_deleted);
        let placed: Vec<_> = left().filter_map(|it| Some((&it.input, it.place?.1))).collect();
        let (input, revision) = random.choice(placed)?;
        Some(if input.stream.starts_with("in-file") && random.bool() {
            let all = left().filter(|it| it.input.stream == input.stream);
            Step::Delete(all.map(|it| it.input.clone()).collect(), None)
        } else {
            Step::Delete(vec![input.clone()], Some(revision))
        })
    }

    /// A step of that kind, or else one that leads there.
    pub fn towards(&mut self, kind: Kind, random: &mut Rng) -> Step {
        let (live, absent): (Vec<_>, Vec<_>) =
            PROJECTIONS.into_iter().partition(|(name, _)| self.live.contains_key(name));
        let names = live.iter().map(|&(name, _)| name);
        let step = match kind {
            Kind::Append | Kind::Start => return self.append(1, random),
            Kind::Import => return self.import(random),
            // That makes the tenant's folder, where compiled code can then be put.
            _ if self.written.is_empty() => return self.append(1, random),
            Kind::Delete => return self.delete(random).unwrap_or_else(|| self.append(1, random)),
            Kind::Deploy => match absent.first() {
                Some(&(name, modules)) => {
                    Some(Step::Deploy(name, *random.choice(modules).unwrap()))
                }
                None => return self.towards(Kind::Remove, random),
            },
            Kind::Takeover => {
                let others = live.iter().flat_map(|&(name, modules)| {
                    let now = self.live[name].0;
                    modules.iter().filter(move |&&it| it != now).map(|&it| Step::Takeover(name, it))
                });
                random.choice(others.collect::<Vec<_>>())
            }
            Kind::Rebuild => random.choice(names).map(Step::Rebuild),
            Kind::Fold => random.choice(names).map(Step::Fold),
            // `groups` needs it.
            Kind::Remove => random
                .choice(names.filter(|&it| it != "latest").collect::<Vec<_>>())
                .map(Step::Remove),
        };
        step.unwrap_or_else(|| self.towards(Kind::Deploy, random))
    }
}
