//! When each virtual register is needed, and what each loop or branch asks of the registers.

use rustc_hash::FxHashMap;

use super::machine::{Class, FILES, Machine, Region, Selected, Use, Virtual};

/// How many times a loop is taken to run, in weighing the uses inside it.
const TRIPS: f32 = 8.0;

pub(super) struct Liveness {
    /// For each register, the positions at which it appears.
    uses: Vec<Vec<usize>>,
    /// For each register, the last position that needs it: for one that a loop uses, the end of that loop.
    pub ends: Vec<usize>,
    /// By the position at which it is entered.
    pub regions: FxHashMap<usize, Demand>,
}

/// What a region does with registers.
#[derive(Default)]
pub(super) struct Demand {
    /// The registers from outside that it uses: how heavily, and whether it writes them.
    pub outer: FxHashMap<Virtual, (f32, bool)>,
    /// In each file, the most of its own registers that are live at once.
    pub pressure: [usize; FILES],
}

impl Liveness {
    pub fn new(function: &Selected) -> Liveness {
        let Selected { code, classes, .. } = function;
        let (mut uses, mut ends) = (vec![Vec::new(); classes.len()], vec![0; classes.len()]);
        let start = |uses: &[Vec<usize>], register: usize| match classes[register] {
            Class::Word | Class::Vector | Class::Mask => uses[register].first().copied(),
            Class::Parameter(_) | Class::Constant(_) | Class::ConstantMask(_) => None,
        };
        let mut open: Vec<(usize, Region, Demand)> = Vec::new();
        let (mut spans, mut regions) = (Vec::new(), FxHashMap::default());
        for (position, machine) in code.iter().enumerate() {
            for (register, usage) in machine.registers() {
                uses[register.index()].push(position);
                ends[register.index()] = position;
                let defined = start(&uses, register.index());
                if let Some((_, _, Demand { outer, .. })) = open.last_mut().filter(|(entry, ..)| defined < Some(*entry))
                {
                    // A use that can read memory gains less from a register.
                    let (weight, written) = outer.entry(register).or_default();
                    *weight += match usage {
                        Use::ReadAnywhere => 0.5,
                        Use::Read => 1.0,
                        Use::Write | Use::Update => 3.0,
                    };
                    *written |= matches!(usage, Use::Write | Use::Update);
                }
            }
            match *machine {
                Machine::Enter(region) => open.push((position, region, Demand::default())),
                Machine::Leave => {
                    let (entry, region, demand) = open.pop().expect("a region is entered before it is left");
                    for (&register, &(weight, written)) in &demand.outer {
                        if region == Region::Loop {
                            ends[register.index()] = position;
                        }
                        let defined = start(&uses, register.index());
                        if let Some((_, _, parent)) = open.last_mut().filter(|(entry, ..)| defined < Some(*entry)) {
                            let total = parent.outer.entry(register).or_default();
                            *total = (
                                total.0 + weight * if region == Region::Loop { TRIPS } else { 1.0 },
                                total.1 | written,
                            );
                        }
                    }
                    spans.push((entry, position));
                    regions.insert(entry, demand);
                }
                _ => {}
            }
        }

        for (entry, exit) in spans {
            let (mut live, mut peak) = ([0usize; FILES], [0; FILES]);
            let mut deaths = vec![[0; FILES]; exit - entry + 1];
            for position in entry..exit {
                for (register, usage) in code[position].registers() {
                    if usage == Use::Write && start(&uses, register.index()) == Some(position) {
                        let file = classes[register.index()].file();
                        live[file] += 1;
                        deaths[ends[register.index()] - entry][file] += 1;
                    }
                }
                for file in 0..FILES {
                    live[file] -= deaths[position - entry][file];
                    peak[file] = peak[file].max(live[file]);
                }
            }
            regions.get_mut(&entry).expect("every span has a region").pressure = peak;
        }
        Liveness { uses, ends, regions }
    }

    /// The next position after this one at which a register is used. One that waits for a loop to come round is later
    /// than any that does not.
    pub fn next_use(&self, register: Virtual, position: usize) -> usize {
        let uses = &self.uses[register.index()];
        uses.get(uses.partition_point(|&each| each <= position)).copied().unwrap_or(usize::MAX)
    }
}
