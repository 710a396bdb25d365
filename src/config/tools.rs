//! From the file's `[[tool]]` and `[deliverable]` tables to tools and a deliverable.

use std::collections::HashSet;
use std::slice;
use std::sync::Arc;

use super::command::Workplace;
use super::file::{DeliverableTable, File, ToolTable};
use super::source::Source;
use super::{Maybe as _, UNNAMED};
use crate::providers::ToolSpec;
use crate::tool::Input;
use crate::{Chain, Deliverable, Tool};

/// What the file offers a model, besides the tools of its MCP servers.
pub(super) struct Offered {
    pub(super) tools: Vec<Tool>,
    pub(super) deliverable: Option<Deliverable>,
}

pub(super) fn offered(
    file: &File,
    chain: &Chain,
    workplace: &Arc<Workplace>,
    source: &Source<'_>,
) -> Offered {
    let mut checker = Checker {
        source,
        names: HashSet::new(),
        specs: Vec::new(),
        offsets: Vec::new(),
    };
    let mut tools = Vec::new();
    for table in &file.tools {
        let name = table.id.as_deref();
        let spec = ToolSpec::new(
            name.unwrap_or(UNNAMED),
            &table.description,
            table.input.clone(),
        );
        let input = Input::untyped(spec.clone());
        checker.admit(table.offset, name, &input, spec);
        tools.extend(tool(table, input, workplace, source));
    }
    let deliverable = file
        .deliverable
        .as_ref()
        .map(|table| deliverable(table, chain, &mut checker));
    checker.check_against(chain);
    Offered { tools, deliverable }
}

fn tool(
    table: &ToolTable,
    input: Input,
    workplace: &Arc<Workplace>,
    source: &Source<'_>,
) -> Option<Tool> {
    if table.is_supplied {
        return Some(table.gates.apply(Tool::supplied_with(input, table.effect?)));
    }
    let Some(mut command) = workplace.command(table.command.as_ref()?) else {
        let name = input.spec.name();
        source.report(
            table.offset,
            format_args!("tool `{name}`: command is empty"),
        );
        return None;
    };
    command.output = table.output;
    let revision = command.revision.clone();
    let tool = Tool::from_program(input, table.effect?, Arc::new(command));
    Some(table.gates.apply(tool).revision(revision))
}

fn deliverable<'a>(
    table: &'a DeliverableTable,
    chain: &Chain,
    checker: &mut Checker<'a>,
) -> Deliverable {
    let name = table.id.as_deref();
    let spec = ToolSpec::new(
        name.unwrap_or(UNNAMED),
        &table.description,
        table.input.clone(),
    );
    let deliverable = Deliverable::from_spec(spec);
    let offered = deliverable.offer(chain).spec;
    checker.admit(table.offset, name, &deliverable.input, offered);
    deliverable.maybe(table.recovery_rounds, Deliverable::recovery_rounds)
}

/// Checks names and schemas, and reports each fault at its own table.
struct Checker<'a> {
    source: &'a Source<'a>,
    names: HashSet<&'a str>,
    specs: Vec<ToolSpec>,
    /// Where the table of each of the `specs` starts.
    offsets: Vec<usize>,
}

impl<'a> Checker<'a> {
    /// Compiles the schema, which the input then keeps.
    fn admit(&mut self, offset: usize, name: Option<&'a str>, input: &Input, offered: ToolSpec) {
        if let Some(name) = name
            && !self.names.insert(name)
        {
            self.source
                .report(offset, format_args!("two tools have the name `{name}`"));
        }
        self.specs.push(offered);
        self.offsets.push(offset);
        if let Err(error) = input.compile() {
            self.source.report(offset, error);
        }
    }

    fn check_against(self, chain: &Chain) {
        if chain.check(&self.specs).is_ok() {
            return;
        }
        for (spec, offset) in self.specs.iter().zip(self.offsets) {
            if let Err(error) = chain.check(slice::from_ref(spec)) {
                self.source.report(offset, error);
            }
        }
    }
}
