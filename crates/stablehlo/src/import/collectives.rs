//! Collectives. StableHLO runs a grid of replicas and partitions, whose processes are ranks in row-major order.

use einloom_core::{Axes, DType, Scalar, Shape};
use einloom_graph::{Binary, Collective, Groups, MAX_RANKS, Op, Pattern, ValueId, Values, ranks};

use super::site::Site;
use crate::compose::{Emit, by_rank};
use crate::error::{Result, fault, require};

/// What the ids in an operation's groups count.
#[derive(Clone, Copy, PartialEq)]
enum Ids {
    /// Replicas, in each partition apart.
    Replicas,
    /// Partitions, in each replica apart.
    Partitions,
    /// Replicas, with all their partitions.
    WholeReplicas,
    Ranks,
}

#[derive(Clone, Copy)]
struct Grid {
    replicas: usize,
    partitions: usize,
}

impl Grid {
    /// A module that does not say has a replica for each rank of the job that reads it.
    fn of(site: &Site) -> Result<Grid> {
        let count = |name| site.importer.module.attributes.or(name, None, |all, name| all.number(name).map(Some));
        let (replicas, partitions): (Option<usize>, _) = (count("mhlo.num_replicas")?, count("mhlo.num_partitions")?);
        let running = ranks::current().filter(|_| partitions.is_none()).map_or(1, |(_, ranks)| ranks);
        let grid = Grid { replicas: replicas.unwrap_or(running), partitions: partitions.unwrap_or(1) };
        require!((1..=MAX_RANKS).contains(&grid.ranks()), "a program is for 1 to {MAX_RANKS} replicas and partitions");
        Ok(grid)
    }

    fn ranks(self) -> usize {
        self.replicas.saturating_mul(self.partitions)
    }

    /// How many ids there are, and what the module calls that number.
    fn count(self, ids: Ids) -> (usize, &'static str) {
        match ids {
            Ids::Replicas | Ids::WholeReplicas => (self.replicas, "`mhlo.num_replicas`"),
            Ids::Partitions => (self.partitions, "`mhlo.num_partitions`"),
            Ids::Ranks => (self.ranks(), "`mhlo.num_replicas` times `mhlo.num_partitions`"),
        }
    }

    /// The lists of ranks that lists of ids stand for.
    fn expand(self, ids: Ids, lists: &[Vec<usize>]) -> Vec<Vec<usize>> {
        let (rank, mut all) = (|replica, partition| replica * self.partitions + partition, Vec::new());
        for list in lists {
            let in_partition = |partition| list.iter().map(move |&replica| rank(replica, partition));
            let in_replica = |replica| list.iter().map(|&partition| rank(replica, partition)).collect();
            match ids {
                Ids::Replicas => all.extend((0..self.partitions).map(|partition| in_partition(partition).collect())),
                Ids::Partitions => all.extend((0..self.replicas).map(in_replica)),
                Ids::WholeReplicas => all.push((0..self.partitions).flat_map(in_partition).collect()),
                Ids::Ranks => all.push(list.clone()),
            }
        }
        all
    }

    /// Groups in which each rank's position is its id.
    fn axis(self, ids: Ids) -> Result<Groups> {
        Ok(Groups::new(&self.expand(ids, &[(0..self.count(ids).0).collect()]), self.ranks())?)
    }

    /// The rows of a matrix of ids.
    fn rows(self, site: &Site, name: &str, ids: Ids) -> Result<Vec<Vec<usize>>> {
        let (matrix, (count, source)) = (site.attributes().dense(name)?, self.count(ids));
        let fits = matrix.dtype().is_integer() && matrix.shape().rank() == 2 && matrix.shape().numel() <= 2 * count;
        require!(fits, "`{name}` cannot be {}, where {source} is {count}", matrix.ty());
        let id = |id: Scalar| usize::try_from(id.to_integer()).ok().filter(|&id| id < count).ok_or(id);
        let listed: std::result::Result<Vec<usize>, _> = matrix.elements().map(id).collect();
        let listed = listed.map_err(|id| fault!("`{name}` holds {id}, but {source} is {count}"))?;
        Ok(listed.chunks(matrix.shape()[1].max(1)).map(<[usize]>::to_vec).collect())
    }

    /// The ranks in each of an operation's groups. An empty list stands for one group of all.
    fn lists(self, site: &Site, ids: Ids) -> Result<Vec<Vec<usize>>> {
        let mut rows = self.rows(site, "replica_groups", ids)?;
        if rows.is_empty() {
            rows.push((0..self.count(ids).0).collect());
        }
        Ok(self.expand(ids, &rows))
    }
}

/// What an operation's ids count, given what they do if it has a channel.
fn ids(site: &Site, with_channel: Ids) -> Result<Ids> {
    let has_channel = site.attributes().or("handle", 0_i64, |all, name| all.number(name))? > 0;
    match (has_channel, site.attributes().flag("use_global_device_ids")?) {
        (false, true) => Err(fault!("`use_global_device_ids` needs a channel")),
        (false, false) => Ok(Ids::Replicas),
        (true, true) => Ok(Ids::Ranks),
        (true, false) => Ok(with_channel),
    }
}

fn groups(site: &Site, with_channel: Ids) -> Result<Groups> {
    let grid = Grid::of(site)?;
    Ok(Groups::new(&grid.lists(site, ids(site, with_channel)?)?, grid.ranks())?)
}

fn collective(site: &mut Site, pattern: Pattern, groups: &Groups, operands: &[ValueId]) -> Result<ValueId> {
    site.apply(Op::Collective(Collective { pattern, groups: groups.clone() }), operands)
}

pub(super) fn id(site: &mut Site) -> Result<ValueId> {
    let ids = if site.operation.name == "stablehlo.replica_id" { Ids::Replicas } else { Ids::Partitions };
    match Grid::of(site)?.axis(ids)? {
        groups if groups.size() == 1 => site.splat(Scalar::zero(DType::U32), []),
        groups => collective(site, Pattern::Position, &groups, &[]),
    }
}

pub(super) fn all_reduce(site: &mut Site) -> Result<Values> {
    let (groups, operands) = (groups(site, Ids::WholeReplicas)?, site.operands.clone());
    site.each(&operands, |site, x| fold(site, Pattern::AllReduce, Pattern::AllGather, &groups, x))
}

pub(super) fn reduce_scatter(site: &mut Site) -> Result<ValueId> {
    let (groups, [x]) = (groups(site, Ids::WholeReplicas)?, site.operands()?);
    let slices = cut(site, x, "scatter_dimension", groups.size())?;
    fold(site, Pattern::ReduceScatter, Pattern::AllToAll, &groups, slices)
}

pub(super) fn all_gather(site: &mut Site) -> Result<Values> {
    let (groups, operands) = (groups(site, Ids::WholeReplicas)?, site.operands.clone());
    site.each(&operands, |site, x| {
        let slices = collective(site, Pattern::AllGather, &groups, &[x])?;
        join(site, slices, "all_gather_dim")
    })
}

pub(super) fn all_to_all(site: &mut Site) -> Result<Values> {
    let (groups, operands) = (groups(site, Ids::Partitions)?, site.operands.clone());
    let count: usize = site.attributes().number("split_count")?;
    require!(count == groups.size(), "`split_count` is {count}, but a group has {} ranks", groups.size());
    site.each(&operands, |site, x| {
        let slices = cut(site, x, "split_dimension", count)?;
        let slices = collective(site, Pattern::AllToAll, &groups, &[slices])?;
        join(site, slices, "concat_dimension")
    })
}

pub(super) fn permute(site: &mut Site) -> Result<ValueId> {
    let (grid, ids, [x]) = (Grid::of(site)?, ids(site, Ids::Partitions)?, site.operands()?);
    let rows = grid.rows(site, "source_target_pairs", ids)?;
    require!(rows.iter().all(|row| row.len() == 2), "`source_target_pairs` must have two columns");
    collective(site, Pattern::Permute(rows.iter().map(|row| (row[0], row[1])).collect()), &grid.axis(ids)?, &[x])
}

pub(super) fn broadcast(site: &mut Site) -> Result<ValueId> {
    let (grid, [x]) = (Grid::of(site)?, site.operands()?);
    let (lists, ranks) = (grid.lists(site, ids(site, Ids::Partitions)?)?, grid.ranks());
    if let Ok(groups) = Groups::new(&lists, ranks) {
        return collective(site, Pattern::Broadcast(0), &groups, &[x]);
    }
    // Some ranks are in no group, and get zeros. Each picks its source from all operands and one more of zeros.
    let mut sources = vec![ranks as u32; ranks];
    for (list, &rank) in lists.iter().flat_map(|list| list.iter().map(move |rank| (list, rank))) {
        require!(std::mem::replace(&mut sources[rank], list[0] as u32) == ranks as u32, "rank {rank} is listed twice");
    }
    let (all, zeros) = (collective(site, Pattern::AllGather, &Groups::whole(ranks), &[x])?, site.like(x, 0)?);
    let (zeros, source) = (site.stack(&[zeros], 0)?, by_rank(site, &sources)?);
    let choices = site.apply(Op::Concatenate(0), &[all, zeros])?;
    let chosen = site.apply(Op::Gather { axes: [0][..].into(), sizes: site.shape(zeros) }, &[choices, source])?;
    site.reshape(chosen, site.shape(x))
}

/// Folds with the operation's region. One that is not a `known` function is applied here, to what `moving` brings.
fn fold(
    site: &mut Site,
    known: fn(Binary) -> Pattern,
    moving: Pattern,
    groups: &Groups,
    x: ValueId,
) -> Result<ValueId> {
    let [block] = site.regions()?;
    let (combiner, dtypes) = site.scalar_region(block)?;
    let x = site.promote(&[x], &dtypes)?[0];
    // A reduction's shape rule says whether the region is a combiner of such elements.
    let scalar = site.ty(x).with_shape([]);
    Op::Reduce { axes: Axes::new(), combiner: combiner.clone() }.result_types(&[&scalar, &scalar])?;
    if let Some(function) = combiner.as_binary().filter(|function| function.neutral(scalar.dtype).is_some()) {
        return collective(site, known(function), groups, &[x]);
    }
    let copies = collective(site, moving, groups, &[x])?;
    (1..groups.size()).try_fold(site.pick(copies, 0, 0)?, |total, member| {
        let copy = site.pick(copies, 0, member)?;
        Ok(site.map(&combiner, &[total, copy], &site.shape(copy))?[0])
    })
}

/// Cuts the axis that an attribute names into `count` runs, along a new first axis.
fn cut(site: &mut Site, x: ValueId, attribute: &str, count: usize) -> Result<ValueId> {
    let (shape, axis) = (site.shape(x), site.attributes().number::<usize>(attribute)?);
    let divides = shape.get(axis).is_some_and(|extent| extent.is_multiple_of(count));
    require!(divides, "{shape} has no axis {axis} that {count} ranks can share evenly");
    let runs = site.reshape(x, [&shape[..axis], &[count, shape[axis] / count], &shape[axis + 1..]].concat())?;
    site.transpose(runs, &Vec::from_iter([axis].into_iter().chain(0..axis).chain(axis + 1..=shape.rank())))
}

/// Undoes [`cut`].
fn join(site: &mut Site, slices: ValueId, attribute: &str) -> Result<ValueId> {
    let (stacked, axis) = (site.shape(slices), site.attributes().number::<usize>(attribute)?);
    let mut shape = stacked[1..].to_vec();
    require!(axis < shape.len(), "{} has no axis {axis}", Shape::from(shape));
    shape[axis] = shape[axis].saturating_mul(stacked[0]);
    let runs = site.transpose(slices, &Vec::from_iter((1..=axis).chain([0]).chain(axis + 1..stacked.rank())))?;
    site.reshape(runs, shape)
}
