-- Argo CD's health check for every kind of nsconfig config.
local status = obj.status or {}
if status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for nsconfig to see this spec" }
end

local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end
local ready = conditions.Ready or {}
local stalled = conditions.Stalled or {}

if stalled.status == "True" then
  return { status = "Degraded", message = stalled.message }
elseif ready.reason == "Suspended" or (status.rollout or {}).waitingFor == "Approval" then
  -- Nothing moves until someone acts.
  return { status = "Suspended", message = ready.message }
elseif ready.status == "True" then
  return { status = "Healthy", message = ready.message }
end
return { status = "Progressing", message = ready.message }
