//! Takes values apart into the names of a pattern.

use super::{
    arguments::Args,
    code::{Code, Pattern},
    collections::Map,
    error::{Outcome, stop},
    eval::Frame,
    machine::Machine,
    print::describe,
    value::Value,
};

impl Machine {
    pub fn bind_all(&mut self, bindings: &[(Pattern, Code)], frame: &mut Frame) -> Outcome<()> {
        for (pattern, code) in bindings {
            let value = self.eval(code, frame)?;
            self.bind(pattern, value, frame)?;
        }
        Ok(())
    }

    #[inline]
    pub fn bind(&mut self, pattern: &Pattern, value: Value, frame: &mut Frame) -> Outcome<()> {
        let slot = match pattern {
            Pattern::Slot(slot) => Some(*slot),
            Pattern::Vector { whole, .. } | Pattern::Map { whole, .. } => {
                self.nested(|machine| machine.bind_parts(pattern, &value, frame))?;
                *whole
            }
        };

        if let Some(slot) = slot.and_then(|slot| frame.slots.get_mut(slot)) {
            *slot = value;
        }
        Ok(())
    }

    fn bind_parts(&mut self, pattern: &Pattern, value: &Value, frame: &mut Frame) -> Outcome<()> {
        match (pattern, value) {
            (
                Pattern::Vector { items, rest, .. },
                Value::Vector(_) | Value::Str(_) | Value::Nil,
            ) => {
                self.work(1 + items.len())?;
                let values = self.indexed(value)?;
                for (index, item) in items.iter().enumerate() {
                    self.bind(item, Args(&values)[index].clone(), frame)?;
                }
                rest.as_ref().map_or(Ok(()), |rest| {
                    self.bind_rest(rest, Args(&values).after(items.len()), frame)
                })
            }
            (Pattern::Map { fields, .. }, Value::Map(_) | Value::Nil) => {
                self.spend(1)?;
                for field in fields {
                    let found = match (self.lookup(value, &field.key)?, &field.default) {
                        (None, Some(default)) => self.eval(default, frame)?,
                        (found, _) => found.unwrap_or_default(),
                    };
                    self.bind(&field.pattern, found, frame)?;
                }
                Ok(())
            }
            _ => {
                let shown = if matches!(pattern, Pattern::Map { .. }) {
                    "{:keys [...]}"
                } else {
                    "[a b]"
                };

                let advice = "[a b] fits a vector or a map's entry, and {:keys [a b]} fits a map";
                stop(
                    "type",
                    format!(
                        "the pattern {shown} cannot take apart {}; {advice}",
                        describe(value)
                    ),
                )
            }
        }
    }

    /// Binds what follows `&`: nil if nothing does, and named arguments if the pattern is a map.
    pub fn bind_rest(
        &mut self,
        pattern: &Pattern,
        rest: &[Value],
        frame: &mut Frame,
    ) -> Outcome<()> {
        self.work(2 + rest.len() / 2)?;
        let value = match (pattern, rest) {
            (_, []) => Value::Nil,
            (Pattern::Map { .. }, [only]) => only.clone(),
            (Pattern::Map { .. }, _) => {
                let mut map = Map::default();
                for [key, value] in rest.as_chunks().0 {
                    self.insert(&mut map, key.clone(), value.clone())?;
                }
                map.into()
            }
            _ => rest.into(),
        };

        let value = self.admit(value)?;
        self.bind(pattern, value, frame)
    }
}
