//! Runs compiled code.

use std::sync::Arc;

use super::{
    arguments::Args,
    code::{Clause, Code, Lambda, Pattern},
    collections::{Items, Map},
    error::{Outcome, Stop, blame, stop},
    limits::{ITERATIONS, Lease, SLOT_BYTES},
    machine::Machine,
    print::{cut, describe},
    value::{Body, Function, Text, Value},
};

pub struct Frame<'a> {
    pub slots: Vec<Value>,
    function: &'a Arc<Function>,
}

fn too_many_iterations<T>() -> Outcome<T> {
    stop(
        "limit",
        format!(
            "a loop, for or doseq may repeat {ITERATIONS} times; map, filter and reduce have no such limit"
        ),
    )
}

impl Machine {
    #[inline]
    pub fn eval(&mut self, code: &Code, frame: &mut Frame) -> Outcome {
        self.spend(1)?;
        match code {
            Code::Constant(value) => Ok(value.clone()),
            Code::Local(slot) => Ok(Args(&frame.slots)[*slot].clone()),
            Code::Captured(index) => Ok(Args(&frame.function.held)[*index].clone()),
            Code::Call(head, arguments) => {
                self.nested(|machine| machine.invocation(head, arguments, frame))
            }
            _ => self.nested(|machine| machine.compound(code, frame)),
        }
    }

    fn invocation(&mut self, head: &Code, arguments: &[Code], frame: &mut Frame) -> Outcome {
        let computed;
        let function = if let Code::Constant(function) = head {
            function
        } else {
            computed = self.eval(head, frame)?;
            &computed
        };

        // The usual calls need no allocation.
        match arguments {
            [a] => {
                let arguments = [self.eval(a, frame)?];
                self.call(function, &arguments)
            }
            [a, b] => {
                let arguments = [self.eval(a, frame)?, self.eval(b, frame)?];
                self.call(function, &arguments)
            }
            _ => {
                let arguments = self.each(arguments, frame)?;
                self.call(function, &arguments)
            }
        }
    }

    fn each(&mut self, codes: &[Code], frame: &mut Frame) -> Outcome<Items> {
        self.work(2)?;
        codes.iter().map(|code| self.eval(code, frame)).collect()
    }

    fn compound(&mut self, code: &Code, frame: &mut Frame) -> Outcome {
        match code {
            Code::Constant(_) | Code::Local(_) | Code::Captured(_) | Code::Call(..) => {
                self.eval(code, frame)
            }
            Code::This => Ok(Value::Function(frame.function.clone())),
            Code::Global { index, optional } => self.global(*index, *optional),
            Code::Define { index, value, once } => self.define(*index, value, *once, frame),
            Code::Vector(codes) => self
                .each(codes, frame)
                .and_then(|items| self.admit(items.into())),
            Code::Set(codes) => self.set_literal(codes, frame),
            Code::Map(entries) => self.map_literal(entries, frame),
            Code::Do(codes) => self.until(codes, Value::Nil, frame, |_| false),
            Code::And(codes) => self.until(codes, true.into(), frame, |value| !value.is_truthy()),
            Code::Or(codes) => self.until(codes, Value::Nil, frame, Value::is_truthy),
            Code::Cond(branches, otherwise) => {
                for (test, result) in branches {
                    if self.eval(test, frame)?.is_truthy() {
                        return self.eval(result, frame);
                    }
                }
                self.eval(otherwise, frame)
            }
            Code::Let(bindings, body) => {
                self.bind_all(bindings, frame)?;
                self.eval(body, frame)
            }
            Code::Loop(bindings, body) => {
                self.bind_all(bindings, frame)?;
                self.repeat(bindings.iter().map(|(pattern, _)| pattern), body, frame)
            }
            Code::Recur(codes) => Err(Box::new(Stop::Recur(self.each(codes, frame)?))),
            Code::For {
                clauses,
                body,
                collect,
            } => {
                let mut results = collect.then(Items::default);
                self.iterate(clauses, body, frame, &mut results)?;
                self.admit(results.map(Value::from).unwrap_or_default())
            }
            Code::Closure(lambda, captures) => {
                let held = self.each(captures, frame)?;
                self.admit(Value::Function(Arc::new(Function {
                    body: Body::Lambda(lambda.clone()),
                    held,
                })))
            }
            Code::Task { id, value } => self.task(id, value, frame),
        }
    }

    fn until(
        &mut self,
        codes: &[Code],
        mut last: Value,
        frame: &mut Frame,
        decides: fn(&Value) -> bool,
    ) -> Outcome {
        for code in codes {
            drop(last);
            last = self.eval(code, frame)?;
            if decides(&last) {
                break;
            }
        }

        Ok(last)
    }

    fn set_literal(&mut self, codes: &[Code], frame: &mut Frame) -> Outcome {
        let members = self.each(codes, frame)?;
        let set = self.set_of(&members)?;
        self.admit(set.into_set())
    }

    fn map_literal(&mut self, entries: &[(Code, Code)], frame: &mut Frame) -> Outcome {
        let mut map = Map::default();
        for (key, value) in entries {
            let key = self.eval(key, frame)?;
            let value = self.eval(value, frame)?;
            self.insert(&mut map, key, value)?;
        }
        self.admit(map.into())
    }

    pub fn set_of(&mut self, members: &[Value]) -> Outcome<Map> {
        let mut set = Map::default();
        members
            .iter()
            .try_for_each(|member| self.insert(&mut set, member.clone(), Value::Nil))?;
        Ok(set)
    }

    fn global_name(&self, index: usize) -> &str {
        self.memory
            .names
            .get_index(index)
            .map_or("", String::as_str)
    }

    fn global(&self, index: usize, optional: bool) -> Outcome {
        match self.memory.values.get(index) {
            Some(Some(value)) => Ok(value.clone()),
            _ if optional => Ok(Value::Nil),
            _ => stop(
                "unknown_name",
                format!(
                    "`{}` has no value yet; def it first",
                    cut(self.global_name(index), 64)
                ),
            ),
        }
    }

    fn define(&mut self, index: usize, value: &Code, once: bool, frame: &mut Frame) -> Outcome {
        if !once || self.global(index, false).is_err() {
            let value = self.eval(value, frame)?;
            if let Some(slot) = Arc::make_mut(&mut self.memory.values).get_mut(index) {
                *slot = Some(value);
            }
        }

        self.work(4 + (self.memory.values.len() + self.global_name(index).len()) / 4)?;
        Ok(Value::Var(Text::new(self.global_name(index))))
    }

    fn task(&mut self, id: &Code, value: &Code, frame: &mut Frame) -> Outcome {
        let id = self.eval(id, frame)?;
        let id = self
            .step_id(&id)
            .map_err(|stop| blame(stop, "task", "id expression"))?;
        if let Some(cached) = self.memory.tasks.get(&id) {
            return Ok(cached.clone());
        }

        let value = self.eval(value, frame)?;
        self.memory.tasks.insert(id, value.clone());
        self.admit(value)
    }

    /// Runs the body of a loop or function until it no longer ends in `recur`.
    #[inline]
    fn repeat<'a>(
        &mut self,
        patterns: impl Iterator<Item = &'a Pattern> + Clone,
        body: &Code,
        frame: &mut Frame,
    ) -> Outcome {
        let mut iterations = 0;
        loop {
            let stop = match self.eval(body, frame) {
                Ok(value) => return Ok(value),
                Err(stop) => stop,
            };
            let Stop::Recur(values) = &*stop else {
                return Err(stop);
            };

            iterations += 1;
            if iterations > ITERATIONS {
                return too_many_iterations();
            }

            for (pattern, value) in patterns.clone().zip(values.iter()) {
                self.bind(pattern, value.clone(), frame)?;
            }
        }
    }

    /// False once a `:while` has ended the innermost collection.
    fn iterate(
        &mut self,
        mut clauses: &[Clause],
        body: &Code,
        frame: &mut Frame,
        results: &mut Option<Items>,
    ) -> Outcome<bool> {
        while let Some((clause, rest)) = clauses.split_first() {
            clauses = rest;
            self.spend(1)?;
            match clause {
                Clause::Let(bindings) => self.bind_all(bindings, frame)?,
                Clause::When(test) | Clause::While(test) => {
                    if !self.eval(test, frame)?.is_truthy() {
                        return Ok(matches!(clause, Clause::When(_)));
                    }
                }
                Clause::Each(pattern, items) => {
                    let items = self.eval(items, frame)?;
                    let name = if results.is_some() { "for" } else { "doseq" };
                    let items = self
                        .sequence(&items)
                        .map_err(|stop| blame(stop, name, "[x coll] body"))?;

                    for (index, item) in items.iter().enumerate() {
                        if index >= ITERATIONS {
                            return too_many_iterations();
                        }
                        self.bind(pattern, item.clone(), frame)?;
                        if !self.nested(|machine| machine.iterate(rest, body, frame, results))? {
                            break;
                        }
                    }

                    return Ok(true);
                }
            }
        }

        let value = self.eval(body, frame)?;
        if let Some(results) = results {
            results.push(value);
        }

        self.fit(0)?;
        Ok(true)
    }

    pub fn call(&mut self, function: &Value, arguments: &[Value]) -> Outcome {
        self.spend(1)?;
        let (within, key, default) = match (function, arguments) {
            (Value::Builtin(builtin), _) => {
                return self.nested(|machine| builtin.call(machine, arguments));
            }
            (Value::Function(function), _) => {
                return self.nested(|machine| match &function.body {
                    Body::Lambda(lambda) => machine.enter(function, lambda, arguments),
                    Body::Native(run) => {
                        machine.work(function.held.len() + arguments.len())?;
                        run(machine, Args(&function.held), Args(arguments))
                            .and_then(|value| machine.admit(value))
                    }
                });
            }
            (Value::Keyword(_), [within, default @ ..]) if default.len() < 2 => {
                (within, function, default)
            }
            (Value::Map(_) | Value::Set(_), [key, default @ ..]) if default.len() < 2 => {
                (function, key, default)
            }
            _ => return uncallable(function, arguments.len()),
        };

        Ok(self
            .lookup(within, key)?
            .unwrap_or_else(|| Args(default)[0].clone()))
    }

    fn enter(&mut self, function: &Arc<Function>, lambda: &Lambda, arguments: &[Value]) -> Outcome {
        let fixed = lambda.parameters.len() - usize::from(lambda.variadic);
        if arguments.len() < fixed || (arguments.len() > fixed && !lambda.variadic) {
            let least = if lambda.variadic { "at least " } else { "" };
            let counts = format!("takes {least}{fixed} argument(s), got {}", arguments.len());
            return stop("arity", format!("{} {counts}", lambda.signature));
        }

        let _lease = Lease::new(lambda.slots * SLOT_BYTES);
        self.work(1 + lambda.slots / 4)?;
        let mut frame = Frame {
            slots: vec![Value::Nil; lambda.slots],
            function,
        };

        for (index, pattern) in lambda.parameters.iter().enumerate() {
            if index < fixed {
                self.bind(pattern, Args(arguments)[index].clone(), &mut frame)?;
            } else {
                self.bind_rest(pattern, Args(arguments).after(fixed), &mut frame)?;
            }
        }

        self.repeat(lambda.parameters.iter(), &lambda.body, &mut frame)
    }
}

#[cold]
fn uncallable(value: &Value, arguments: usize) -> Outcome {
    let advice = match value {
        Value::Keyword(_) | Value::Map(_) | Value::Set(_) => {
            let advice = "write (:key map), or (fn [x] {...}) for a function that gives a map";
            return stop(
                "arity",
                format!(
                    "{} looks up one thing, but got {arguments} arguments; {advice}",
                    describe(value)
                ),
            );
        }
        Value::Vector(_) => "remove the parentheses around it, or use (nth v i) for an item",
        Value::Nil => "check the order of the arguments, and remove any extra parentheses",
        _ => {
            "the function comes first, as in (> a b); a list is [1 2]; a def or let can hide a built-in"
        }
    };

    stop(
        "not_callable",
        format!("{} is not a function; {advice}", describe(value)),
    )
}
