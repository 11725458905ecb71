BEGIN TRANSACTION;
CREATE TABLE audience (
	request_id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	run_id TEXT, 
	PRIMARY KEY (request_id, name)
);
INSERT INTO "audience" VALUES('req_38068d84daa1cda986a1','*','grant');
INSERT INTO "audience" VALUES('req_73e5029b07aedf04b692','*','grant');
INSERT INTO "audience" VALUES('req_2cd130096aacbedaf8b5','*','notice');
INSERT INTO "audience" VALUES('external-approve','*',NULL);
INSERT INTO "audience" VALUES('req_a16ebabcd3382fe92c27','*','unknown-outcome');
INSERT INTO "audience" VALUES('req_4a9472c280f4d020b28e','*','waiting-question');
INSERT INTO "audience" VALUES('req_f9743238cb2a4f04dab4','finance','waiting-edited');
CREATE TABLE calls (
	id TEXT NOT NULL, 
	run_id TEXT, 
	step INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	agent TEXT NOT NULL, 
	tool TEXT, 
	proposed TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	status TEXT NOT NULL, 
	observation TEXT, 
	created_at DATETIME NOT NULL, 
	ended_at DATETIME, shown TEXT, search TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "calls" VALUES('call_dd4715252f45b53d06e4','grant',0,0,'support','refund','34d98af80a872f4d4058b96df55f3bde6193a470fd8dc9c6c69287ebc21fe427','34d98af80a872f4d4058b96df55f3bde6193a470fd8dc9c6c69287ebc21fe427','succeeded','"Refunded 1."','2026-12-25 20:34:11.554178','2026-12-25 20:34:11.678244','"Refunded 1."','refunded 1.');
INSERT INTO "calls" VALUES('call_a2aa4d3a798312638a46','grant',1,0,'support','refund','9315ff726b9975f9fc00baffc96fe5bde8ec4deb2b2b09a0fd9acd47b3c8a3e7','9315ff726b9975f9fc00baffc96fe5bde8ec4deb2b2b09a0fd9acd47b3c8a3e7','succeeded','"Refunded 2."','2026-12-25 20:34:11.721781','2026-12-25 20:34:11.769954','"Refunded 2."','refunded 2.');
INSERT INTO "calls" VALUES('call_5cef2a7e0791e5313d4d','notice',0,0,'support','refund','2b356bb481f241ee3c18e104cc38db77ba433ea5716326515e3ef397abbcb9f0','2b356bb481f241ee3c18e104cc38db77ba433ea5716326515e3ef397abbcb9f0','succeeded','"Refunded 300."','2026-12-25 20:34:11.899254','2026-12-25 20:34:12.043851','"Refunded 300."','refunded 300.');
INSERT INTO "calls" VALUES('call_0ff51e153e09e93fc3fa',NULL,0,0,'elsewhere','refund','664b3e018bcbc89b04cc400406171c1c72bdcfbf47d890455882d62d21bcbe18','664b3e018bcbc89b04cc400406171c1c72bdcfbf47d890455882d62d21bcbe18','open',NULL,'2026-12-25 20:34:12.275071',NULL,NULL,NULL);
INSERT INTO "calls" VALUES('call_3b14ef811be03591da93','unknown-outcome',0,0,'support','hang','e1316425af07f1ade98bb508acfba34cb304f004a1d498d494e9a21788dcb379','e1316425af07f1ade98bb508acfba34cb304f004a1d498d494e9a21788dcb379','unknown','"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call."','2026-12-25 20:34:12.377181','2026-12-25 20:34:12.662912','"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call."','outcome unknown: the tool started but did not report back. asked whether it took effect, ana answered: it went through another try would be a new call.');
INSERT INTO "calls" VALUES('call_f1b7e74a30e27ce80005','waiting-question',0,0,'support','ask_human','4726b44c36121822e2366c100cf30d3370b0afe71f8e85e44750128bf0939759','4726b44c36121822e2366c100cf30d3370b0afe71f8e85e44750128bf0939759','open',NULL,'2026-12-25 20:34:12.750961',NULL,NULL,NULL);
INSERT INTO "calls" VALUES('call_42b454f56fac58c4023c','waiting-edited',0,0,'support','refund','a0e1744e8f8f20495ad0822492e380120bb93de4123239974d7b37540a663c6d','fe1a1c2d36a223fa9d14ea658d0731bfbea608731acd839eb9d5d801ab657323','open',NULL,'2026-12-25 20:34:12.828622',NULL,NULL,NULL);
CREATE TABLE cancellations (
	run_id TEXT NOT NULL, 
	requested_by TEXT NOT NULL, 
	PRIMARY KEY (run_id)
);
INSERT INTO "cancellations" VALUES('waiting-question','ana');
CREATE TABLE cursors (
	id TEXT NOT NULL, 
	event_id BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "cursors" VALUES('cards',49);
CREATE TABLE deliveries (
	id TEXT NOT NULL, 
	request_id TEXT NOT NULL, 
	channel TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	status TEXT NOT NULL, 
	attempts INTEGER NOT NULL, 
	receipt TEXT, 
	at DATETIME NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "deliveries" VALUES('msg_8429f4bfd0343b601b68','req_2cd130096aacbedaf8b5','hook','opened',1,'sent',1,NULL,'2026-12-25 20:34:11.995919');
INSERT INTO "deliveries" VALUES('msg_17eb1abb4db311635877','req_2cd130096aacbedaf8b5','hook','settled',1,'sent',1,NULL,'2026-12-25 20:34:12.138203');
CREATE TABLE events (
	id INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	summary TEXT NOT NULL, 
	run_id TEXT, 
	request_id TEXT, 
	data TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "events" VALUES(1,'run.started','2026-12-25 20:34:11.384307','"Started by ana: [[[\"refund\", {\"case\": \"plain\", \"amount\": 1}]], [[\"refund\", {\"case\": \"plain\", \"amount\": 2}]]]"','grant',NULL,'{}');
INSERT INTO "events" VALUES(2,'call.assessed','2026-12-25 20:34:11.554178','"Policy asks about: refund(case=\"plain\", amount=1.0)"','grant',NULL,'{"call_id":"call_dd4715252f45b53d06e4","tool":"refund","effect":"ask","reason":"Approval is needed under rule ''plain''.","rules":["plain"],"errors":[],"mode":"default","policy_version":"9d12a6ece377"}');
INSERT INTO "events" VALUES(3,'request.opened','2026-12-25 20:34:11.567189','"Approval needed: refund(case=\"plain\", amount=1.0)"','grant','req_38068d84daa1cda986a1','{}');
INSERT INTO "events" VALUES(4,'decision.accepted','2026-12-25 20:34:11.623839','"ana approved via api"','grant','req_38068d84daa1cda986a1','{"id":"approve-ana-1","action":"approve","by":"ana","via":"api","revision":1,"rules":["plain"],"grant":{}}');
INSERT INTO "events" VALUES(5,'request.approved','2026-12-25 20:34:11.623839','"Request approved by ana"','grant','req_38068d84daa1cda986a1','{"by":"ana"}');
INSERT INTO "events" VALUES(6,'grant.given','2026-12-25 20:34:11.660360','"ana will always allow refund by support in run grant"','grant','req_38068d84daa1cda986a1','{"grant_id":"grant_433a414dabf1bdbc6732"}');
INSERT INTO "events" VALUES(7,'call.started','2026-12-25 20:34:11.660360','"refund started"','grant',NULL,'{"call_id":"call_dd4715252f45b53d06e4","tool":"refund"}');
INSERT INTO "events" VALUES(8,'call.succeeded','2026-12-25 20:34:11.678244','"refund returned: Refunded 1."','grant',NULL,'{"call_id":"call_dd4715252f45b53d06e4","tool":"refund","result":"Refunded 1."}');
INSERT INTO "events" VALUES(9,'call.assessed','2026-12-25 20:34:11.721781','"Policy asks about: refund(case=\"plain\", amount=2.0)"','grant',NULL,'{"call_id":"call_a2aa4d3a798312638a46","tool":"refund","effect":"ask","reason":"Approval is needed under rule ''plain''.","rules":["plain"],"errors":[],"mode":"default","policy_version":"9d12a6ece377"}');
INSERT INTO "events" VALUES(10,'request.opened','2026-12-25 20:34:11.729321','"Approval needed: refund(case=\"plain\", amount=2.0)"','grant','req_73e5029b07aedf04b692','{}');
INSERT INTO "events" VALUES(11,'decision.accepted','2026-12-25 20:34:11.729321','"A grant from ana met plain"','grant','req_73e5029b07aedf04b692','{"id":"grant_433a414dabf1bdbc6732","action":"approve","by":"ana","role":"grant","via":"grant","revision":1,"rules":["plain"]}');
INSERT INTO "events" VALUES(12,'request.approved','2026-12-25 20:34:11.729321','"Request approved by a grant from ana"','grant','req_73e5029b07aedf04b692','{"by":"ana"}');
INSERT INTO "events" VALUES(13,'call.started','2026-12-25 20:34:11.765796','"refund started"','grant',NULL,'{"call_id":"call_a2aa4d3a798312638a46","tool":"refund"}');
INSERT INTO "events" VALUES(14,'call.succeeded','2026-12-25 20:34:11.769954','"refund returned: Refunded 2."','grant',NULL,'{"call_id":"call_a2aa4d3a798312638a46","tool":"refund","result":"Refunded 2."}');
INSERT INTO "events" VALUES(15,'model.said','2026-12-25 20:34:11.794190','"Refunded 2."','grant',NULL,'{"step":2,"text":"Refunded 2."}');
INSERT INTO "events" VALUES(16,'run.completed','2026-12-25 20:34:11.794190','"Run completed"','grant',NULL,'{}');
INSERT INTO "events" VALUES(17,'run.started','2026-12-25 20:34:11.882254','"Started by ana: [[[\"refund\", {\"case\": \"told\", \"amount\": 300}]]]"','notice',NULL,'{}');
INSERT INTO "events" VALUES(18,'call.assessed','2026-12-25 20:34:11.899254','"Policy asks about: refund(case=\"told\", amount=300.0)"','notice',NULL,'{"call_id":"call_5cef2a7e0791e5313d4d","tool":"refund","effect":"ask","reason":"Approval is needed under rule ''told''.","rules":["told"],"errors":[],"mode":"default","policy_version":"9d12a6ece377"}');
INSERT INTO "events" VALUES(19,'request.opened','2026-12-25 20:34:11.905743','"Approval needed: refund(case=\"told\", amount=300.0)"','notice','req_2cd130096aacbedaf8b5','{}');
INSERT INTO "events" VALUES(20,'delivery.sent','2026-12-25 20:34:11.995919','"Told hook of the request: posted hitl.approval.requested, unsigned"','notice','req_2cd130096aacbedaf8b5','{"status":"sent","channel":"hook","notice":"opened","attempt":1}');
INSERT INTO "events" VALUES(21,'decision.accepted','2026-12-25 20:34:12.016148','"ana approved via api"','notice','req_2cd130096aacbedaf8b5','{"id":"approve-ana-1","action":"approve","by":"ana","via":"api","revision":1,"rules":["told"]}');
INSERT INTO "events" VALUES(22,'request.approved','2026-12-25 20:34:12.016148','"Request approved by ana"','notice','req_2cd130096aacbedaf8b5','{"by":"ana"}');
INSERT INTO "events" VALUES(23,'call.started','2026-12-25 20:34:12.039980','"refund started"','notice',NULL,'{"call_id":"call_5cef2a7e0791e5313d4d","tool":"refund"}');
INSERT INTO "events" VALUES(24,'call.succeeded','2026-12-25 20:34:12.043851','"refund returned: Refunded 300."','notice',NULL,'{"call_id":"call_5cef2a7e0791e5313d4d","tool":"refund","result":"Refunded 300."}');
INSERT INTO "events" VALUES(25,'model.said','2026-12-25 20:34:12.083170','"Refunded 300."','notice',NULL,'{"step":1,"text":"Refunded 300."}');
INSERT INTO "events" VALUES(26,'run.completed','2026-12-25 20:34:12.083170','"Run completed"','notice',NULL,'{}');
INSERT INTO "events" VALUES(27,'delivery.sent','2026-12-25 20:34:12.138203','"Told hook of the outcome: posted hitl.approval.settled, unsigned"','notice','req_2cd130096aacbedaf8b5','{"status":"sent","channel":"hook","notice":"settled","attempt":1}');
INSERT INTO "events" VALUES(28,'run.started','2026-12-25 20:34:12.163466','"Started by ana: [\"fail\"]"','failed',NULL,'{}');
INSERT INTO "events" VALUES(29,'run.failed','2026-12-25 20:34:12.205260','"Run failed: The key is wrong."','failed',NULL,'{}');
INSERT INTO "events" VALUES(30,'request.opened','2026-12-25 20:34:12.258893','"Approval needed: refund(case=\"plain\", amount=300)"',NULL,'external-approve','{}');
INSERT INTO "events" VALUES(31,'decision.accepted','2026-12-25 20:34:12.295778','"ana approved via api"',NULL,'external-approve','{"id":"approve-ana-1","action":"approve","by":"ana","via":"api","revision":1,"rules":["plain"]}');
INSERT INTO "events" VALUES(32,'request.approved','2026-12-25 20:34:12.295778','"Request approved by ana"',NULL,'external-approve','{"by":"ana"}');
INSERT INTO "events" VALUES(33,'run.started','2026-12-25 20:34:12.351583','"Started by ana: [[[\"hang\", {}]]]"','unknown-outcome',NULL,'{}');
INSERT INTO "events" VALUES(34,'call.assessed','2026-12-25 20:34:12.377181','"Allowed: hang()"','unknown-outcome',NULL,'{"call_id":"call_3b14ef811be03591da93","tool":"hang","effect":"allow","reason":"The tool needs no approval.","rules":[],"errors":[],"mode":"default","policy_version":"9d12a6ece377"}');
INSERT INTO "events" VALUES(35,'call.started','2026-12-25 20:34:12.404323','"hang started"','unknown-outcome',NULL,'{"call_id":"call_3b14ef811be03591da93","tool":"hang"}');
INSERT INTO "events" VALUES(36,'call.doubted','2026-12-25 20:34:12.608801','"hang started but has not reported back"','unknown-outcome',NULL,'{"call_id":"call_3b14ef811be03591da93"}');
INSERT INTO "events" VALUES(37,'request.opened','2026-12-25 20:34:12.615804','"Question: hang() started, but it passed its timeout of 0s, so its outcome is unknown. It will not be run again. Did it take effect? (Idempotency key: exec_8f0bbb4925739c\u2026"','unknown-outcome','req_a16ebabcd3382fe92c27','{}');
INSERT INTO "events" VALUES(38,'decision.accepted','2026-12-25 20:34:12.643320','"ana replied via api: It went through"','unknown-outcome','req_a16ebabcd3382fe92c27','{"id":"reply-ana-1","action":"reply","by":"ana","via":"api","revision":1,"rules":["questions"],"answer":"It went through"}');
INSERT INTO "events" VALUES(39,'request.answered','2026-12-25 20:34:12.643320','"Request answered by ana"','unknown-outcome','req_a16ebabcd3382fe92c27','{"by":"ana"}');
INSERT INTO "events" VALUES(40,'call.unknown','2026-12-25 20:34:12.662912','"hang: Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call."','unknown-outcome',NULL,'{"call_id":"call_3b14ef811be03591da93","tool":"hang","result":"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call."}');
INSERT INTO "events" VALUES(41,'model.said','2026-12-25 20:34:12.686067','"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call."','unknown-outcome',NULL,'{"step":1,"text":"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call."}');
INSERT INTO "events" VALUES(42,'run.completed','2026-12-25 20:34:12.686067','"Run completed"','unknown-outcome',NULL,'{}');
INSERT INTO "events" VALUES(43,'run.started','2026-12-25 20:34:12.731988','"Started by ana: [[[\"ask_human\", {\"question\": \"Which order?\", \"choices\": [\"A1\", \"B2\"]}]]]"','waiting-question',NULL,'{}');
INSERT INTO "events" VALUES(44,'request.opened','2026-12-25 20:34:12.757915','"Question: Which order?"','waiting-question','req_4a9472c280f4d020b28e','{}');
INSERT INTO "events" VALUES(45,'run.started','2026-12-25 20:34:12.811805','"Started by ana: [[[\"refund\", {\"case\": \"pair\", \"amount\": 300}]]]"','waiting-edited',NULL,'{}');
INSERT INTO "events" VALUES(46,'call.assessed','2026-12-25 20:34:12.828622','"Policy asks about: refund(case=\"pair\", amount=300.0)"','waiting-edited',NULL,'{"call_id":"call_42b454f56fac58c4023c","tool":"refund","effect":"ask","reason":"Approval is needed under rule ''pair''.","rules":["pair"],"errors":[],"mode":"default","policy_version":"9d12a6ece377"}');
INSERT INTO "events" VALUES(47,'request.opened','2026-12-25 20:34:12.835345','"Approval needed: refund(case=\"pair\", amount=300.0)"','waiting-edited','req_f9743238cb2a4f04dab4','{}');
INSERT INTO "events" VALUES(48,'decision.accepted','2026-12-25 20:34:12.879359','"ben edited the call to refund(case=\"pair\", amount=120.0) and approved via api"','waiting-edited','req_f9743238cb2a4f04dab4','{"id":"approve-ben-1","action":"approve","by":"ben","via":"api","revision":2,"rules":["pair"],"edited":true}');
INSERT INTO "events" VALUES(49,'run.cancelling','2026-12-25 20:34:15.979108','"ana asked to cancel the run"','waiting-question',NULL,'{"by":"ana"}');
CREATE TABLE executions (
	id TEXT NOT NULL, 
	call_id TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	attempts INTEGER NOT NULL, 
	doubt TEXT, 
	result TEXT, 
	output TEXT, 
	claimed_at DATETIME NOT NULL, 
	ended_at DATETIME, 
	PRIMARY KEY (id)
);
INSERT INTO "executions" VALUES('exec_65dc5651b6c7150b8b04','call_dd4715252f45b53d06e4','009a9bf039ad40fa9d635fc760f8866e 01a2aee9-3f2d-7ca9-afff-d702c0d316be 35ba4f5afafc485891d81a4b7cad47fd',1,NULL,'{"doubt":null,"status":"succeeded","result":"Refunded 1.","asking":null}','"Refunded 1."','2026-12-25 20:34:11.660360','2026-12-25 20:34:11.678244');
INSERT INTO "executions" VALUES('exec_0ad4de63299ee611518c','call_a2aa4d3a798312638a46','009a9bf039ad40fa9d635fc760f8866e 01a2aee9-3f2d-7ca9-afff-d702c0d316be 97b4d44985e341e7aca846cb065570bb',1,NULL,'{"doubt":null,"status":"succeeded","result":"Refunded 2.","asking":null}','"Refunded 2."','2026-12-25 20:34:11.765796','2026-12-25 20:34:11.769954');
INSERT INTO "executions" VALUES('exec_7872547b713a15353780','call_5cef2a7e0791e5313d4d','009a9bf039ad40fa9d635fc760f8866e 01a2aee9-411e-769c-92c7-23bf3b542c36 ae9e0b9624524be1887d5265ce0a0294',1,NULL,'{"doubt":null,"status":"succeeded","result":"Refunded 300.","asking":null}','"Refunded 300."','2026-12-25 20:34:12.039980','2026-12-25 20:34:12.043851');
INSERT INTO "executions" VALUES('exec_8f0bbb4925739cb594be','call_3b14ef811be03591da93','009a9bf039ad40fa9d635fc760f8866e 01a2aee9-42fc-723f-9715-d8bf5247e788 0349447854874c5a919071f53852945a',1,'{"kind":"question","subject":"c9becc43c050c8691b5987b8527cac40175fc80b0c44f600c622999ded50efcf","summary":"hang() started, but it passed its timeout of 0s, so its outcome is unknown. It will not be run again. Did it take effect? (Idempotency key: exec_8f0bbb4925739c…","terms":[{"name":"questions","timeout":31536000.0,"fingerprint":"223c692758eaa352","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"choices":null}',NULL,NULL,'2026-12-25 20:34:12.404323',NULL);
CREATE TABLE grant_uses (
	request_id TEXT NOT NULL, 
	grant_id TEXT NOT NULL, 
	decision TEXT NOT NULL, 
	PRIMARY KEY (request_id, grant_id)
);
INSERT INTO "grant_uses" VALUES('req_73e5029b07aedf04b692','grant_433a414dabf1bdbc6732','{"id":"grant_433a414dabf1bdbc6732","action":"approve","by":"ana","role":"grant","via":"grant","at":"2026-12-25T20:34:11.729321Z","revision":null,"rules":["plain"],"edited":false,"comment":null,"grant":null,"reason":null,"stop_run":false,"answer":null}');
CREATE TABLE grants (
	id TEXT NOT NULL, 
	giver TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	tool TEXT NOT NULL, 
	run_id TEXT, 
	uses INTEGER, 
	used INTEGER NOT NULL, 
	created_at DATETIME NOT NULL, 
	expires_at DATETIME, 
	revoked_at DATETIME, 
	terms TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "grants" VALUES('grant_433a414dabf1bdbc6732','ana','support','refund','grant',NULL,1,'2026-12-25 20:34:11.623839',NULL,NULL,'{"id":"grant_433a414dabf1bdbc6732","by":"ana","request_id":"req_38068d84daa1cda986a1","agent":"support","server":null,"tool":"refund","scope":"run","run_id":"grant","rules":{"plain":"4d23abc3cbe8a49b"},"when":null,"uses":null,"used":0,"created_at":"2026-12-25T20:34:11.623839Z","expires_at":null,"status":"active","fault":null}');
CREATE TABLE large_values (
	ref TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (ref)
);
INSERT INTO "large_values" VALUES('34d98af80a872f4d4058b96df55f3bde6193a470fd8dc9c6c69287ebc21fe427','{"shown":{"agent":"support","server":null,"tool":"refund","arguments":{"case":"plain","amount":1.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"plain\", \"amount\": 1}]], [[\"refund\", {\"case\": \"plain\", \"amount\": 2}]]]","last_words":null},"call":{"agent":"support","tool":"refund","arguments":{"case":"plain","amount":1.0},"server":null,"started_by":"ana","read_only":false,"requires_approval":null,"default_timeout":null},"raw":{"case":"plain","amount":1},"secrets":[],"secret_keys":[],"public_keys":[],"key":"4c2fc5803995ca5397fc64a9bac57e03","verdict":{"effect":"ask","reason":"Approval is needed under rule ''plain''.","rules":["plain"],"terms":[{"name":"plain","timeout":31536000.0,"fingerprint":"4d23abc3cbe8a49b","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"errors":[],"mode":"default","policy_version":"9d12a6ece377"},"preview_digest":null,"parameters":null}');
INSERT INTO "large_values" VALUES('9315ff726b9975f9fc00baffc96fe5bde8ec4deb2b2b09a0fd9acd47b3c8a3e7','{"shown":{"agent":"support","server":null,"tool":"refund","arguments":{"case":"plain","amount":2.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"plain\", \"amount\": 1}]], [[\"refund\", {\"case\": \"plain\", \"amount\": 2}]]]","last_words":null},"call":{"agent":"support","tool":"refund","arguments":{"case":"plain","amount":2.0},"server":null,"started_by":"ana","read_only":false,"requires_approval":null,"default_timeout":null},"raw":{"case":"plain","amount":2},"secrets":[],"secret_keys":[],"public_keys":[],"key":"4c2fc5803995ca5397fc64a9bac57e03","verdict":{"effect":"ask","reason":"Approval is needed under rule ''plain''.","rules":["plain"],"terms":[{"name":"plain","timeout":31536000.0,"fingerprint":"4d23abc3cbe8a49b","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"errors":[],"mode":"default","policy_version":"9d12a6ece377"},"preview_digest":null,"parameters":null}');
INSERT INTO "large_values" VALUES('2b356bb481f241ee3c18e104cc38db77ba433ea5716326515e3ef397abbcb9f0','{"shown":{"agent":"support","server":null,"tool":"refund","arguments":{"case":"told","amount":300.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"told\", \"amount\": 300}]]]","last_words":null},"call":{"agent":"support","tool":"refund","arguments":{"case":"told","amount":300.0},"server":null,"started_by":"ana","read_only":false,"requires_approval":null,"default_timeout":null},"raw":{"case":"told","amount":300},"secrets":[],"secret_keys":[],"public_keys":[],"key":"4c2fc5803995ca5397fc64a9bac57e03","verdict":{"effect":"ask","reason":"Approval is needed under rule ''told''.","rules":["told"],"terms":[{"name":"told","timeout":31536000.0,"fingerprint":"29a57fa357a85d42","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":["hook"],"decider":null,"error":null}],"errors":[],"mode":"default","policy_version":"9d12a6ece377"},"preview_digest":null,"parameters":null}');
INSERT INTO "large_values" VALUES('ab531d03659f503fb6e6d2c630d5a1f39ff0250a954b42a58b715c6c529d8b00','{"agent":"elsewhere","tool":"refund","arguments":{"case":"plain","amount":300},"id":"external-approve"}');
INSERT INTO "large_values" VALUES('664b3e018bcbc89b04cc400406171c1c72bdcfbf47d890455882d62d21bcbe18','{"shown":{"agent":"elsewhere","server":null,"tool":"refund","arguments":{"case":"plain","amount":300},"omitted":[],"question":null,"preview":null,"task":null,"last_words":null},"call":{"agent":"elsewhere","tool":"refund","arguments":{"case":"plain","amount":300},"server":null,"started_by":"backend","read_only":false,"requires_approval":null,"default_timeout":null},"raw":null,"secrets":[],"secret_keys":[],"public_keys":[],"key":"4c2fc5803995ca5397fc64a9bac57e03","verdict":{"effect":"ask","reason":"Approval is needed under rule ''plain''.","rules":["plain"],"terms":[{"name":"plain","timeout":31536000.0,"fingerprint":"4d23abc3cbe8a49b","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"errors":[],"mode":"default","policy_version":"9d12a6ece377"},"preview_digest":null,"parameters":null}');
INSERT INTO "large_values" VALUES('e1316425af07f1ade98bb508acfba34cb304f004a1d498d494e9a21788dcb379','{"shown":{"agent":"support","server":null,"tool":"hang","arguments":{},"omitted":[],"question":null,"preview":null,"task":"[[[\"hang\", {}]]]","last_words":null},"call":{"agent":"support","tool":"hang","arguments":{},"server":null,"started_by":"ana","read_only":false,"requires_approval":false,"default_timeout":null},"raw":null,"secrets":[],"secret_keys":[],"public_keys":[],"key":"4c2fc5803995ca5397fc64a9bac57e03","verdict":{"effect":"allow","reason":"The tool needs no approval.","rules":[],"terms":[],"errors":[],"mode":"default","policy_version":"9d12a6ece377"},"preview_digest":null,"parameters":null}');
INSERT INTO "large_values" VALUES('c9becc43c050c8691b5987b8527cac40175fc80b0c44f600c622999ded50efcf','{"shown":{"agent":"support","server":null,"tool":"hang","arguments":{},"omitted":[],"question":"hang() started, but it passed its timeout of 0s, so its outcome is unknown. It will not be run again. Did it take effect? (Idempotency key: exec_8f0bbb4925739cb594be)","preview":null,"task":"[[[\"hang\", {}]]]","last_words":null},"call":{"agent":"support","tool":"hang","arguments":{},"server":null,"started_by":"ana","read_only":false,"requires_approval":false,"default_timeout":null},"raw":null,"secrets":[],"secret_keys":[],"public_keys":[],"key":"4c2fc5803995ca5397fc64a9bac57e03","verdict":{"effect":"allow","reason":"The tool needs no approval.","rules":[],"terms":[],"errors":[],"mode":"default","policy_version":"9d12a6ece377"},"preview_digest":null,"parameters":null}');
INSERT INTO "large_values" VALUES('4726b44c36121822e2366c100cf30d3370b0afe71f8e85e44750128bf0939759','{"shown":{"agent":"support","server":null,"tool":"ask_human","arguments":null,"omitted":[],"question":"Which order?","preview":null,"task":"[[[\"ask_human\", {\"question\": \"Which order?\", \"choices\": [\"A1\", \"B2\"]}]]]","last_words":null},"call":null,"raw":null,"secrets":[],"secret_keys":[],"public_keys":[],"key":"4c2fc5803995ca5397fc64a9bac57e03","verdict":null,"preview_digest":null,"parameters":null}');
INSERT INTO "large_values" VALUES('a0e1744e8f8f20495ad0822492e380120bb93de4123239974d7b37540a663c6d','{"shown":{"agent":"support","server":null,"tool":"refund","arguments":{"case":"pair","amount":300.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"pair\", \"amount\": 300}]]]","last_words":null},"call":{"agent":"support","tool":"refund","arguments":{"case":"pair","amount":300.0},"server":null,"started_by":"ana","read_only":false,"requires_approval":null,"default_timeout":null},"raw":{"case":"pair","amount":300},"secrets":[],"secret_keys":[],"public_keys":[],"key":"4c2fc5803995ca5397fc64a9bac57e03","verdict":{"effect":"ask","reason":"Approval is needed under rule ''pair''.","rules":["pair"],"terms":[{"name":"pair","timeout":31536000.0,"fingerprint":"c36de3911ae975fa","reason":null,"approvers":["finance"],"quorum":2,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"errors":[],"mode":"default","policy_version":"9d12a6ece377"},"preview_digest":null,"parameters":null}');
INSERT INTO "large_values" VALUES('13e21998aab5d2ab4cf1db7ded9b8f7cfafd92a4bcb057417571e594d2ccf6b9','{"case":"pair","amount":120}');
INSERT INTO "large_values" VALUES('fe1a1c2d36a223fa9d14ea658d0731bfbea608731acd839eb9d5d801ab657323','{"shown":{"agent":"support","server":null,"tool":"refund","arguments":{"case":"pair","amount":120.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"pair\", \"amount\": 300}]]]","last_words":null},"call":{"agent":"support","tool":"refund","arguments":{"case":"pair","amount":120.0},"server":null,"started_by":"ana","read_only":false,"requires_approval":null,"default_timeout":null},"raw":{"case":"pair","amount":120},"secrets":[],"secret_keys":[],"public_keys":[],"key":"4c2fc5803995ca5397fc64a9bac57e03","verdict":{"effect":"ask","reason":"Approval is needed under rule ''pair''.","rules":["pair"],"terms":[{"name":"pair","timeout":31536000.0,"fingerprint":"c36de3911ae975fa","reason":null,"approvers":["finance"],"quorum":2,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"errors":[],"mode":"default","policy_version":"9d12a6ece377"},"preview_digest":null,"parameters":null}');
CREATE TABLE ledger_identity (
	slot INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	PRIMARY KEY (slot)
);
INSERT INTO "ledger_identity" VALUES(1,'8ca27cbf4e8ceaf35131abc75a2dffa8');
INSERT INTO "ledger_identity" VALUES(2,'4c2fc5803995ca5397fc64a9bac57e03');
CREATE TABLE links (
	hash TEXT NOT NULL, 
	purpose TEXT NOT NULL, 
	data TEXT NOT NULL, 
	expires_at DATETIME, 
	spent_at DATETIME, 
	PRIMARY KEY (hash)
);
INSERT INTO "links" VALUES('f72b19193d547dcaede2b96e98858f9286c10c1a94b7c79dda1f20952c9db14c','callbacks','{"request_id":"req_2cd130096aacbedaf8b5","revision":1,"voter":"hook"}','2028-01-24 20:34:11.983933',NULL);
CREATE TABLE processes (
	id TEXT NOT NULL, 
	seen_at DATETIME NOT NULL, 
	stopped_at DATETIME, 
	process TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "processes" VALUES('24596b9d42514f948128a7c060e0043f','2026-12-25 20:34:10.455586',NULL,'{"id":"24596b9d42514f948128a7c060e0043f","role":"api","host":"recorder","pid":19916,"policy_version":"9d12a6ece377","policy":{"timeout":31536000.0,"rules":[{"effect":"ask","name":"plain","tool":["refund"],"when":"args.case == ''plain''"},{"effect":"allow","name":"allowed","tool":["refund"],"when":"args.case == ''allowed''"},{"effect":"deny","name":"denied","tool":["refund"],"when":"args.case == ''denied''"},{"effect":"ask","name":"brief","tool":["refund"],"when":"args.case == ''brief''","timeout":0.3},{"effect":"ask","name":"fatal","tool":["refund"],"when":"args.case == ''fatal''","timeout":0.3,"on_timeout":"stop"},{"effect":"ask","name":"pair","tool":["refund"],"when":"args.case == ''pair''","approvers":["finance"],"quorum":2},{"effect":"ask","name":"crowd","tool":["refund"],"when":"args.case == ''crowd''","quorum":4},{"effect":"ask","name":"judged","tool":["refund"],"when":"args.case == ''judged''","decider":"auto_approve"},{"effect":"ask","name":"told","tool":["refund"],"when":"args.case == ''told''","notify":["hook"]},{"effect":"ask","name":"nagging","tool":["refund"],"when":"args.case == ''nagging''","remind_every":1.0},{"effect":"ask","name":"slow","tool":["refund"],"when":"args.case == ''slow''","approvers":["finance"],"escalate":[{"after":0.5,"approvers":["directors"],"notify":["hook"]}]}]},"agents":[],"slots":{}}');
INSERT INTO "processes" VALUES('009a9bf039ad40fa9d635fc760f8866e','2026-12-25 20:34:11.071413','2026-12-25 20:34:12.966263','{"id":"009a9bf039ad40fa9d635fc760f8866e","role":"worker","host":"recorder","pid":19916,"policy_version":"9d12a6ece377","policy":{"timeout":31536000.0,"rules":[{"effect":"ask","name":"plain","tool":["refund"],"when":"args.case == ''plain''"},{"effect":"allow","name":"allowed","tool":["refund"],"when":"args.case == ''allowed''"},{"effect":"deny","name":"denied","tool":["refund"],"when":"args.case == ''denied''"},{"effect":"ask","name":"brief","tool":["refund"],"when":"args.case == ''brief''","timeout":0.3},{"effect":"ask","name":"fatal","tool":["refund"],"when":"args.case == ''fatal''","timeout":0.3,"on_timeout":"stop"},{"effect":"ask","name":"pair","tool":["refund"],"when":"args.case == ''pair''","approvers":["finance"],"quorum":2},{"effect":"ask","name":"crowd","tool":["refund"],"when":"args.case == ''crowd''","quorum":4},{"effect":"ask","name":"judged","tool":["refund"],"when":"args.case == ''judged''","decider":"auto_approve"},{"effect":"ask","name":"told","tool":["refund"],"when":"args.case == ''told''","notify":["hook"]},{"effect":"ask","name":"nagging","tool":["refund"],"when":"args.case == ''nagging''","remind_every":1.0},{"effect":"ask","name":"slow","tool":["refund"],"when":"args.case == ''slow''","approvers":["finance"],"escalate":[{"after":0.5,"approvers":["directors"],"notify":["hook"]}]}]},"agents":[{"name":"support","model":"scripted","tools":[{"name":"refund","description":"","parameters":{"additionalProperties":false,"properties":{"case":{"type":"string"},"amount":{"type":"number"}},"required":["case","amount"],"type":"object"},"read_only":false,"requires_approval":null},{"name":"find_order","description":"","parameters":{"additionalProperties":false,"properties":{},"type":"object"},"read_only":true,"requires_approval":null},{"name":"close_account","description":"","parameters":{"additionalProperties":false,"properties":{},"type":"object"},"read_only":false,"requires_approval":null},{"name":"book","description":"","parameters":{"additionalProperties":false,"properties":{},"type":"object"},"read_only":false,"requires_approval":false},{"name":"hang","description":"","parameters":{"additionalProperties":false,"properties":{},"type":"object"},"read_only":false,"requires_approval":false},{"name":"dawdle","description":"","parameters":{"additionalProperties":false,"properties":{},"type":"object"},"read_only":false,"requires_approval":false},{"name":"transfer","description":"","parameters":{"additionalProperties":false,"properties":{},"type":"object"},"read_only":false,"requires_approval":null},{"name":"ask_human","description":"Ask a person a question, and wait for the answer. Give `choices` to limit the answers.","parameters":{"additionalProperties":false,"properties":{"question":{"minLength":1,"type":"string"},"choices":{"anyOf":[{"items":{"maxLength":200,"minLength":1,"type":"string"},"maxItems":25,"type":"array"},{"type":"null"}],"default":null}},"required":["question"],"type":"object"},"read_only":true,"requires_approval":null}]}],"slots":{"model":1000,"allowed-tool":500,"approved-tool":500,"gate":500}}');
CREATE TABLE queue (
	request_id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	expires_at DATETIME NOT NULL, 
	PRIMARY KEY (request_id, name)
);
INSERT INTO "queue" VALUES('req_4a9472c280f4d020b28e','*','2027-12-25 20:34:12.757915');
INSERT INTO "queue" VALUES('req_4a9472c280f4d020b28e','ana','2027-12-25 20:34:12.757915');
INSERT INTO "queue" VALUES('req_f9743238cb2a4f04dab4','ana','2027-12-25 20:34:12.835345');
INSERT INTO "queue" VALUES('req_f9743238cb2a4f04dab4','finance','2027-12-25 20:34:12.835345');
CREATE TABLE receipts (
	request_id TEXT NOT NULL, 
	voter TEXT NOT NULL, 
	decision_id TEXT NOT NULL, 
	receipt TEXT NOT NULL, 
	PRIMARY KEY (request_id, voter, decision_id)
);
INSERT INTO "receipts" VALUES('req_38068d84daa1cda986a1','ana','approve-ana-1','{"request_id":"req_38068d84daa1cda986a1","decision_id":"approve-ana-1","by":"ana","action":"approve","at":"2026-12-25T20:34:11.623839Z","fingerprint":"d309d021e6b67e5cc5e66ed387c0a0cf9f44ec324a3ab9aa0d87431ab4b05405","refusal":null}');
INSERT INTO "receipts" VALUES('req_2cd130096aacbedaf8b5','ana','approve-ana-1','{"request_id":"req_2cd130096aacbedaf8b5","decision_id":"approve-ana-1","by":"ana","action":"approve","at":"2026-12-25T20:34:12.016148Z","fingerprint":"a88f6ddb302347a1ace4049949f0b6f4dde3abb3357a09a21490d3bb9c1751ff","refusal":null}');
INSERT INTO "receipts" VALUES('external-approve','ana','approve-ana-1','{"request_id":"external-approve","decision_id":"approve-ana-1","by":"ana","action":"approve","at":"2026-12-25T20:34:12.295778Z","fingerprint":"a88f6ddb302347a1ace4049949f0b6f4dde3abb3357a09a21490d3bb9c1751ff","refusal":null}');
INSERT INTO "receipts" VALUES('req_a16ebabcd3382fe92c27','ana','reply-ana-1','{"request_id":"req_a16ebabcd3382fe92c27","decision_id":"reply-ana-1","by":"ana","action":"reply","at":"2026-12-25T20:34:12.643320Z","fingerprint":"edfdbcfc1b52d7742cd8d28cfc96101c7ff8d7a7437635e7dac5496c1cd77ea0","refusal":null}');
INSERT INTO "receipts" VALUES('req_f9743238cb2a4f04dab4','ben','approve-ben-1','{"request_id":"req_f9743238cb2a4f04dab4","decision_id":"approve-ben-1","by":"ben","action":"approve","at":"2026-12-25T20:34:12.879359Z","fingerprint":"9fd1781421164830046781b17ad7e58010913e654691dbb45533d775fbc9d252","refusal":null}');
CREATE TABLE requests (
	id TEXT NOT NULL, 
	run_id TEXT, 
	call_id TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	status TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	tool TEXT, 
	digest TEXT NOT NULL, 
	started_by TEXT, 
	opened_by TEXT, 
	created_at DATETIME NOT NULL, 
	expires_at DATETIME NOT NULL, 
	settled_at DATETIME, 
	summary TEXT NOT NULL, 
	state TEXT NOT NULL, 
	search TEXT NOT NULL, 
	shown TEXT NOT NULL, search_state TEXT, revisions TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "requests" VALUES('req_38068d84daa1cda986a1','grant','call_dd4715252f45b53d06e4','approval','approved','support','refund','85f08e30a3dab92720641cd7a530e9e4f0857e2167b92ddde96174b3ccb0f35f','ana','ana','2026-12-25 20:34:11.567189','2027-12-25 20:34:11.567189','2026-12-25 20:34:11.623839','refund(case="plain", amount=1.0)','{"id":"req_38068d84daa1cda986a1","run_id":"grant","call_id":"call_dd4715252f45b53d06e4","kind":"approval","subject":"34d98af80a872f4d4058b96df55f3bde6193a470fd8dc9c6c69287ebc21fe427","started_by":"ana","choices":null,"status":"approved","revision":1,"version":2,"created_at":"2026-12-25T20:34:11.567189Z","opened_at":"2026-12-25T20:34:11.567189Z","expires_at":"2027-12-25T20:34:11.567189Z","rules":[{"name":"plain","timeout":31536000.0,"fingerprint":"4d23abc3cbe8a49b","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null,"deadline":"2027-12-25T20:34:11.567189Z","votes":["ana"],"met":true,"escalated":0,"reminded":0,"opinions":[],"held":false}],"decisions":[{"id":"approve-ana-1","action":"approve","by":"ana","role":"person","via":"api","at":"2026-12-25T20:34:11.623839Z","revision":1,"rules":["plain"],"edited":false,"comment":null,"grant":{"scope":"run","for":null,"uses":null,"when":null},"reason":null,"stop_run":false,"answer":null}],"announced":0,"channels":[],"settled_at":"2026-12-25T20:34:11.623839Z","settled_by":"ana","reason":null,"answer":null,"stop_run":false}','req_38068d84daa1cda986a1
grant
ana
ana
support
refund
[[["refund", {"case": "plain", "amount": 1}]], [["refund", {"case": "plain", "amount": 2}]]]
case plain
amount 1.0','{"agent":"support","server":null,"tool":"refund","arguments":{"case":"plain","amount":1.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"plain\", \"amount\": 1}]], [[\"refund\", {\"case\": \"plain\", \"amount\": 2}]]]","last_words":null}','approved by ana','[]');
INSERT INTO "requests" VALUES('req_73e5029b07aedf04b692','grant','call_a2aa4d3a798312638a46','approval','approved','support','refund','a065aaf099a69a61c1056f49e4888170233da6de8b502abe6b2e76db280e0d4f','ana','ana','2026-12-25 20:34:11.729321','2027-12-25 20:34:11.729321','2026-12-25 20:34:11.729321','refund(case="plain", amount=2.0)','{"id":"req_73e5029b07aedf04b692","run_id":"grant","call_id":"call_a2aa4d3a798312638a46","kind":"approval","subject":"9315ff726b9975f9fc00baffc96fe5bde8ec4deb2b2b09a0fd9acd47b3c8a3e7","started_by":"ana","choices":null,"status":"approved","revision":1,"version":2,"created_at":"2026-12-25T20:34:11.729321Z","opened_at":"2026-12-25T20:34:11.729321Z","expires_at":"2027-12-25T20:34:11.729321Z","rules":[{"name":"plain","timeout":31536000.0,"fingerprint":"4d23abc3cbe8a49b","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null,"deadline":"2027-12-25T20:34:11.729321Z","votes":[],"met":true,"escalated":0,"reminded":0,"opinions":[],"held":false}],"decisions":[{"id":"grant_433a414dabf1bdbc6732","action":"approve","by":"ana","role":"grant","via":"grant","at":"2026-12-25T20:34:11.729321Z","revision":1,"rules":["plain"],"edited":false,"comment":null,"grant":null,"reason":null,"stop_run":false,"answer":null}],"announced":0,"channels":[],"settled_at":"2026-12-25T20:34:11.729321Z","settled_by":"ana","reason":null,"answer":null,"stop_run":false}','req_73e5029b07aedf04b692
grant
ana
ana
support
refund
[[["refund", {"case": "plain", "amount": 1}]], [["refund", {"case": "plain", "amount": 2}]]]
case plain
amount 2.0','{"agent":"support","server":null,"tool":"refund","arguments":{"case":"plain","amount":2.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"plain\", \"amount\": 1}]], [[\"refund\", {\"case\": \"plain\", \"amount\": 2}]]]","last_words":null}','approved by a grant from ana','[]');
INSERT INTO "requests" VALUES('req_2cd130096aacbedaf8b5','notice','call_5cef2a7e0791e5313d4d','approval','approved','support','refund','3aee83d65eaab0e41a75b618f1db683b07bdcb48fabaaf597b93ffd20291f031','ana','ana','2026-12-25 20:34:11.905743','2027-12-25 20:34:11.905743','2026-12-25 20:34:12.016148','refund(case="told", amount=300.0)','{"id":"req_2cd130096aacbedaf8b5","run_id":"notice","call_id":"call_5cef2a7e0791e5313d4d","kind":"approval","subject":"2b356bb481f241ee3c18e104cc38db77ba433ea5716326515e3ef397abbcb9f0","started_by":"ana","choices":null,"status":"approved","revision":1,"version":3,"created_at":"2026-12-25T20:34:11.905743Z","opened_at":"2026-12-25T20:34:11.905743Z","expires_at":"2027-12-25T20:34:11.905743Z","rules":[{"name":"told","timeout":31536000.0,"fingerprint":"29a57fa357a85d42","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":["hook"],"decider":null,"error":null,"deadline":"2027-12-25T20:34:11.905743Z","votes":["ana"],"met":true,"escalated":0,"reminded":0,"opinions":[],"held":false}],"decisions":[{"id":"approve-ana-1","action":"approve","by":"ana","role":"person","via":"api","at":"2026-12-25T20:34:12.016148Z","revision":1,"rules":["told"],"edited":false,"comment":null,"grant":null,"reason":null,"stop_run":false,"answer":null}],"announced":1,"channels":["hook"],"settled_at":"2026-12-25T20:34:12.016148Z","settled_by":"ana","reason":null,"answer":null,"stop_run":false}','req_2cd130096aacbedaf8b5
notice
ana
ana
support
refund
[[["refund", {"case": "told", "amount": 300}]]]
case told
amount 300.0','{"agent":"support","server":null,"tool":"refund","arguments":{"case":"told","amount":300.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"told\", \"amount\": 300}]]]","last_words":null}','approved by ana','[]');
INSERT INTO "requests" VALUES('external-approve',NULL,'call_0ff51e153e09e93fc3fa','approval','approved','elsewhere','refund','87be993ff84f4db304a92ba607ac7848d7b610b6929b5392776a6f1761d7fe26','backend','backend','2026-12-25 20:34:12.258893','2027-12-25 20:34:12.258893','2026-12-25 20:34:12.295778','refund(case="plain", amount=300)','{"id":"external-approve","run_id":null,"call_id":"call_0ff51e153e09e93fc3fa","kind":"approval","subject":"664b3e018bcbc89b04cc400406171c1c72bdcfbf47d890455882d62d21bcbe18","started_by":"backend","choices":null,"status":"approved","revision":1,"version":2,"created_at":"2026-12-25T20:34:12.258893Z","opened_at":"2026-12-25T20:34:12.258893Z","expires_at":"2027-12-25T20:34:12.258893Z","rules":[{"name":"plain","timeout":31536000.0,"fingerprint":"4d23abc3cbe8a49b","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null,"deadline":"2027-12-25T20:34:12.258893Z","votes":["ana"],"met":true,"escalated":0,"reminded":0,"opinions":[],"held":false}],"decisions":[{"id":"approve-ana-1","action":"approve","by":"ana","role":"person","via":"api","at":"2026-12-25T20:34:12.295778Z","revision":1,"rules":["plain"],"edited":false,"comment":null,"grant":null,"reason":null,"stop_run":false,"answer":null}],"announced":0,"channels":[],"settled_at":"2026-12-25T20:34:12.295778Z","settled_by":"ana","reason":null,"answer":null,"stop_run":false}','external-approve
backend
backend
elsewhere
refund
case plain
amount 300','{"agent":"elsewhere","server":null,"tool":"refund","arguments":{"case":"plain","amount":300},"omitted":[],"question":null,"preview":null,"task":null,"last_words":null}','approved by ana','[]');
INSERT INTO "requests" VALUES('req_a16ebabcd3382fe92c27','unknown-outcome','call_3b14ef811be03591da93','question','answered','support','hang','3000bda7e1eedbf49d020e4e4bbbe3c07d28e9bb20a85384780b4fe48013ea43','ana','ana','2026-12-25 20:34:12.615804','2027-12-25 20:34:12.615804','2026-12-25 20:34:12.643320','hang() started, but it passed its timeout of 0s, so its outcome is unknown. It will not be run again. Did it take effect? (Idempotency key: exec_8f0bbb4925739c…','{"id":"req_a16ebabcd3382fe92c27","run_id":"unknown-outcome","call_id":"call_3b14ef811be03591da93","kind":"question","subject":"c9becc43c050c8691b5987b8527cac40175fc80b0c44f600c622999ded50efcf","started_by":"ana","choices":null,"status":"answered","revision":1,"version":2,"created_at":"2026-12-25T20:34:12.615804Z","opened_at":"2026-12-25T20:34:12.615804Z","expires_at":"2027-12-25T20:34:12.615804Z","rules":[{"name":"questions","timeout":31536000.0,"fingerprint":"223c692758eaa352","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null,"deadline":"2027-12-25T20:34:12.615804Z","votes":[],"met":false,"escalated":0,"reminded":0,"opinions":[],"held":false}],"decisions":[{"id":"reply-ana-1","action":"reply","by":"ana","role":"person","via":"api","at":"2026-12-25T20:34:12.643320Z","revision":1,"rules":["questions"],"edited":false,"comment":null,"grant":null,"reason":null,"stop_run":false,"answer":"It went through"}],"announced":0,"channels":[],"settled_at":"2026-12-25T20:34:12.643320Z","settled_by":"ana","reason":null,"answer":"It went through","stop_run":false}','req_a16ebabcd3382fe92c27
unknown-outcome
ana
ana
support
hang
question
hang() started, but it passed its timeout of 0s, so its outcome is unknown. it will not be run again. did it take effect? (idempotency key: exec_8f0bbb4925739cb594be)
[[["hang", {}]]]','{"agent":"support","server":null,"tool":"hang","arguments":{},"omitted":[],"question":"hang() started, but it passed its timeout of 0s, so its outcome is unknown. It will not be run again. Did it take effect? (Idempotency key: exec_8f0bbb4925739cb594be)","preview":null,"task":"[[[\"hang\", {}]]]","last_words":null}','answered by ana: it went through','[]');
INSERT INTO "requests" VALUES('req_4a9472c280f4d020b28e','waiting-question','call_f1b7e74a30e27ce80005','question','pending','support','ask_human','cc39fd14b4b9746b60a0e6fd1359c65fd532b9ced31c1600cc0f179ed59b6c28','ana','ana','2026-12-25 20:34:12.757915','2027-12-25 20:34:12.757915',NULL,'Which order?','{"id":"req_4a9472c280f4d020b28e","run_id":"waiting-question","call_id":"call_f1b7e74a30e27ce80005","kind":"question","subject":"4726b44c36121822e2366c100cf30d3370b0afe71f8e85e44750128bf0939759","started_by":"ana","choices":["A1","B2"],"status":"pending","revision":1,"version":1,"created_at":"2026-12-25T20:34:12.757915Z","opened_at":"2026-12-25T20:34:12.757915Z","expires_at":"2027-12-25T20:34:12.757915Z","rules":[{"name":"questions","timeout":31536000.0,"fingerprint":"223c692758eaa352","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null,"deadline":"2027-12-25T20:34:12.757915Z","votes":[],"met":false,"escalated":0,"reminded":0,"opinions":[],"held":false}],"decisions":[],"announced":0,"channels":[],"settled_at":null,"settled_by":null,"reason":null,"answer":null,"stop_run":false}','req_4a9472c280f4d020b28e
waiting-question
ana
ana
support
ask_human
question
which order?
a1
b2
[[["ask_human", {"question": "which order?", "choices": ["a1", "b2"]}]]]','{"agent":"support","server":null,"tool":"ask_human","arguments":null,"omitted":[],"question":"Which order?","preview":null,"task":"[[[\"ask_human\", {\"question\": \"Which order?\", \"choices\": [\"A1\", \"B2\"]}]]]","last_words":null}','pending
for anyone','[]');
INSERT INTO "requests" VALUES('req_f9743238cb2a4f04dab4','waiting-edited','call_42b454f56fac58c4023c','approval','pending','support','refund','a5a2fe8ef3b01eb5806853be51d502fe1f7ff57f6f3ca8ae4c9a32c94b15379f','ana','ana','2026-12-25 20:34:12.835345','2027-12-25 20:34:12.835345',NULL,'refund(case="pair", amount=120.0)','{"id":"req_f9743238cb2a4f04dab4","run_id":"waiting-edited","call_id":"call_42b454f56fac58c4023c","kind":"approval","subject":"fe1a1c2d36a223fa9d14ea658d0731bfbea608731acd839eb9d5d801ab657323","started_by":"ana","choices":null,"status":"pending","revision":2,"version":2,"created_at":"2026-12-25T20:34:12.835345Z","opened_at":"2026-12-25T20:34:12.835345Z","expires_at":"2027-12-25T20:34:12.835345Z","rules":[{"name":"pair","timeout":31536000.0,"fingerprint":"c36de3911ae975fa","reason":null,"approvers":["finance"],"quorum":2,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null,"deadline":"2027-12-25T20:34:12.835345Z","votes":["ben"],"met":false,"escalated":0,"reminded":0,"opinions":[],"held":false}],"decisions":[{"id":"approve-ben-1","action":"approve","by":"ben","role":"person","via":"api","at":"2026-12-25T20:34:12.879359Z","revision":2,"rules":["pair"],"edited":true,"comment":null,"grant":null,"reason":null,"stop_run":false,"answer":null}],"announced":0,"channels":[],"settled_at":null,"settled_by":null,"reason":null,"answer":null,"stop_run":false}','req_f9743238cb2a4f04dab4
waiting-edited
ana
ana
support
refund
[[["refund", {"case": "pair", "amount": 300}]]]
case pair
amount 120.0','{"agent":"support","server":null,"tool":"refund","arguments":{"case":"pair","amount":120.0},"omitted":[],"question":null,"preview":null,"task":"[[[\"refund\", {\"case\": \"pair\", \"amount\": 300}]]]","last_words":null}','pending, with approval so far from ben
1 of 2 from finance
edited','[{"revision":2,"cause":"edit","by":"ben","at":"2026-12-25T20:34:12.879359Z","since":1,"changes":[{"path":["amount"],"kind":"changed","before":300.0,"after":120.0}],"preview_before":null,"preview_after":null}]');
CREATE TABLE runs (
	id TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	status TEXT NOT NULL, 
	input TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	started_by TEXT, 
	opened_by TEXT, 
	output TEXT, 
	error TEXT, 
	stuck TEXT, 
	created_at DATETIME NOT NULL, 
	ended_at DATETIME, 
	PRIMARY KEY (id)
);
INSERT INTO "runs" VALUES('grant','support','completed','"[[[\"refund\", {\"case\": \"plain\", \"amount\": 1}]], [[\"refund\", {\"case\": \"plain\", \"amount\": 2}]]]"','aed1c3f8d4e2d45e129b73c5afb68558ecb6b6c12b32efe78c2d5ee74f1eaae3','ana','ana','"Refunded 2."',NULL,NULL,'2026-12-25 20:34:11.384307','2026-12-25 20:34:11.794190');
INSERT INTO "runs" VALUES('notice','support','completed','"[[[\"refund\", {\"case\": \"told\", \"amount\": 300}]]]"','b8539a1c86180c81bedb88baa80b263fa3bce2ca80e4017c1c202631c3ff6f3a','ana','ana','"Refunded 300."',NULL,NULL,'2026-12-25 20:34:11.882254','2026-12-25 20:34:12.083170');
INSERT INTO "runs" VALUES('failed','support','failed','"[\"fail\"]"','81a2b2b0ea0a3e58c32565cb14273686455d328eee7f8308d58069151f543c5b','ana','ana',NULL,'"The key is wrong."',NULL,'2026-12-25 20:34:12.163466','2026-12-25 20:34:12.205260');
INSERT INTO "runs" VALUES('unknown-outcome','support','completed','"[[[\"hang\", {}]]]"','642bf239c768cba2c7925107eaee5343a4151107e02192081b0bce15a16d2769','ana','ana','"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call."',NULL,NULL,'2026-12-25 20:34:12.351583','2026-12-25 20:34:12.686067');
INSERT INTO "runs" VALUES('waiting-question','support','running','"[[[\"ask_human\", {\"question\": \"Which order?\", \"choices\": [\"A1\", \"B2\"]}]]]"','2f2b3275a0aab5624dab4b17e4733b5d6f23ed553a4e10455076bff67fc2e3e8','ana','ana',NULL,NULL,NULL,'2026-12-25 20:34:12.731988',NULL);
INSERT INTO "runs" VALUES('waiting-edited','support','running','"[[[\"refund\", {\"case\": \"pair\", \"amount\": 300}]]]"','b6220a20a3258772727610b9402843ffc6bfbb420d0b28e0e59ca60b9d17a14a','ana','ana',NULL,NULL,NULL,'2026-12-25 20:34:12.811805',NULL);
CREATE TABLE sayso_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT sayso_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "sayso_version" VALUES('0002');
CREATE TABLE tokens (
	id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	hash TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	revoked_at DATETIME, 
	PRIMARY KEY (id)
);
INSERT INTO "tokens" VALUES('tok_77cf6a99cb1c','ana','6b535073bba53bc7be83b79b1040f4e22e3dba8e4f07146abb3756b1c357a82a','2026-12-25 20:34:11.293396',NULL);
INSERT INTO "tokens" VALUES('tok_39a0d4abacfb','backend','6450675b25a3e242e79598d1a7326618361dad9aac5707398ef2979d1854e79c','2026-12-25 20:34:12.237845',NULL);
INSERT INTO "tokens" VALUES('tok_c35e13a17ebd','ben','a903eed435091255e1ed3d484e3e9188269edf6e88d848fb6070672f65f5d274','2026-12-25 20:34:12.875353',NULL);
CREATE TABLE turns (
	run_id TEXT NOT NULL, 
	step INTEGER NOT NULL, 
	messages TEXT NOT NULL, 
	secrets TEXT NOT NULL, 
	turn TEXT NOT NULL, 
	PRIMARY KEY (run_id, step)
);
INSERT INTO "turns" VALUES('grant',0,'[{"parts":[{"content":"[[[\"refund\", {\"case\": \"plain\", \"amount\": 1}]], [[\"refund\", {\"case\": \"plain\", \"amount\": 2}]]]","timestamp":"2026-12-25T20:34:11.443036Z","part_kind":"user-prompt"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"tool_name":"refund","args":{"case":"plain","amount":1},"tool_call_id":"call_0_0","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T20:34:11.453665Z","request_timestamp":"2026-12-25T20:34:11.453470Z","duration":"PT0.000226S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[{"id":"call_dd4715252f45b53d06e4","tool":"refund","summary":"refund(case=\"plain\", amount=1.0)","digest":"85f08e30a3dab92720641cd7a530e9e4f0857e2167b92ddde96174b3ccb0f35f","subject":"34d98af80a872f4d4058b96df55f3bde6193a470fd8dc9c6c69287ebc21fe427","plan":"ask","reason":"Approval is needed under rule ''plain''.","asking":{"kind":"approval","subject":"34d98af80a872f4d4058b96df55f3bde6193a470fd8dc9c6c69287ebc21fe427","summary":"refund(case=\"plain\", amount=1.0)","terms":[{"name":"plain","timeout":31536000.0,"fingerprint":"4d23abc3cbe8a49b","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"choices":null},"read_only":false,"timeout":600.0}],"final":false,"said":"","policy_version":"9d12a6ece377"}');
INSERT INTO "turns" VALUES('grant',1,'[{"parts":[{"tool_name":"refund","content":"Refunded 1.","tool_call_id":"call_0_0","tool_kind":null,"ui_visibility":null,"metadata":null,"timestamp":"2026-12-25T20:34:11.718252Z","outcome":"success","retry":null,"answered_by":null,"part_kind":"tool-return"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"tool_name":"refund","args":{"case":"plain","amount":2},"tool_call_id":"call_1_0","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T20:34:11.718776Z","request_timestamp":"2026-12-25T20:34:11.718656Z","duration":"PT0.000136S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[{"id":"call_a2aa4d3a798312638a46","tool":"refund","summary":"refund(case=\"plain\", amount=2.0)","digest":"a065aaf099a69a61c1056f49e4888170233da6de8b502abe6b2e76db280e0d4f","subject":"9315ff726b9975f9fc00baffc96fe5bde8ec4deb2b2b09a0fd9acd47b3c8a3e7","plan":"ask","reason":"Approval is needed under rule ''plain''.","asking":{"kind":"approval","subject":"9315ff726b9975f9fc00baffc96fe5bde8ec4deb2b2b09a0fd9acd47b3c8a3e7","summary":"refund(case=\"plain\", amount=2.0)","terms":[{"name":"plain","timeout":31536000.0,"fingerprint":"4d23abc3cbe8a49b","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"choices":null},"read_only":false,"timeout":600.0}],"final":false,"said":"","policy_version":"9d12a6ece377"}');
INSERT INTO "turns" VALUES('grant',2,'[{"parts":[{"tool_name":"refund","content":"Refunded 2.","tool_call_id":"call_1_0","tool_kind":null,"ui_visibility":null,"metadata":null,"timestamp":"2026-12-25T20:34:11.792724Z","outcome":"success","retry":null,"answered_by":null,"part_kind":"tool-return"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"content":"Refunded 2.","id":null,"provider_name":null,"provider_details":null,"citations":null,"part_kind":"text"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T20:34:11.793221Z","request_timestamp":"2026-12-25T20:34:11.793089Z","duration":"PT0.000146S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[],"final":true,"said":"Refunded 2.","policy_version":"9d12a6ece377"}');
INSERT INTO "turns" VALUES('notice',0,'[{"parts":[{"content":"[[[\"refund\", {\"case\": \"told\", \"amount\": 300}]]]","timestamp":"2026-12-25T20:34:11.896493Z","part_kind":"user-prompt"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"tool_name":"refund","args":{"case":"told","amount":300},"tool_call_id":"call_0_0","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T20:34:11.896914Z","request_timestamp":"2026-12-25T20:34:11.896812Z","duration":"PT0.000116S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[{"id":"call_5cef2a7e0791e5313d4d","tool":"refund","summary":"refund(case=\"told\", amount=300.0)","digest":"3aee83d65eaab0e41a75b618f1db683b07bdcb48fabaaf597b93ffd20291f031","subject":"2b356bb481f241ee3c18e104cc38db77ba433ea5716326515e3ef397abbcb9f0","plan":"ask","reason":"Approval is needed under rule ''told''.","asking":{"kind":"approval","subject":"2b356bb481f241ee3c18e104cc38db77ba433ea5716326515e3ef397abbcb9f0","summary":"refund(case=\"told\", amount=300.0)","terms":[{"name":"told","timeout":31536000.0,"fingerprint":"29a57fa357a85d42","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":["hook"],"decider":null,"error":null}],"choices":null},"read_only":false,"timeout":600.0}],"final":false,"said":"","policy_version":"9d12a6ece377"}');
INSERT INTO "turns" VALUES('notice',1,'[{"parts":[{"tool_name":"refund","content":"Refunded 300.","tool_call_id":"call_0_0","tool_kind":null,"ui_visibility":null,"metadata":null,"timestamp":"2026-12-25T20:34:12.081399Z","outcome":"success","retry":null,"answered_by":null,"part_kind":"tool-return"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"content":"Refunded 300.","id":null,"provider_name":null,"provider_details":null,"citations":null,"part_kind":"text"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T20:34:12.081849Z","request_timestamp":"2026-12-25T20:34:12.081730Z","duration":"PT0.000131S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[],"final":true,"said":"Refunded 300.","policy_version":"9d12a6ece377"}');
INSERT INTO "turns" VALUES('unknown-outcome',0,'[{"parts":[{"content":"[[[\"hang\", {}]]]","timestamp":"2026-12-25T20:34:12.374966Z","part_kind":"user-prompt"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"tool_name":"hang","args":{},"tool_call_id":"call_0_0","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T20:34:12.375362Z","request_timestamp":"2026-12-25T20:34:12.375254Z","duration":"PT0.000124S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[{"id":"call_3b14ef811be03591da93","tool":"hang","summary":"hang()","digest":"3000bda7e1eedbf49d020e4e4bbbe3c07d28e9bb20a85384780b4fe48013ea43","subject":"e1316425af07f1ade98bb508acfba34cb304f004a1d498d494e9a21788dcb379","plan":"allow","reason":"The tool needs no approval.","asking":null,"read_only":false,"timeout":0.2}],"final":false,"said":"","policy_version":"9d12a6ece377"}');
INSERT INTO "turns" VALUES('unknown-outcome',1,'[{"parts":[{"tool_name":"hang","content":"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call.","tool_call_id":"call_0_0","tool_kind":null,"ui_visibility":null,"metadata":null,"timestamp":"2026-12-25T20:34:12.682748Z","outcome":"success","retry":null,"answered_by":null,"part_kind":"tool-return"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"content":"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call.","id":null,"provider_name":null,"provider_details":null,"citations":null,"part_kind":"text"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T20:34:12.684396Z","request_timestamp":"2026-12-25T20:34:12.684269Z","duration":"PT0.000141S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[],"final":true,"said":"Outcome unknown: the tool started but did not report back. Asked whether it took effect, ana answered: It went through\nAnother try would be a new call.","policy_version":"9d12a6ece377"}');
INSERT INTO "turns" VALUES('waiting-question',0,'[{"parts":[{"content":"[[[\"ask_human\", {\"question\": \"Which order?\", \"choices\": [\"A1\", \"B2\"]}]]]","timestamp":"2026-12-25T20:34:12.748856Z","part_kind":"user-prompt"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"tool_name":"ask_human","args":{"question":"Which order?","choices":["A1","B2"]},"tool_call_id":"call_0_0","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T20:34:12.749329Z","request_timestamp":"2026-12-25T20:34:12.749234Z","duration":"PT0.00011S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[{"id":"call_f1b7e74a30e27ce80005","tool":"ask_human","summary":"Which order?","digest":"cc39fd14b4b9746b60a0e6fd1359c65fd532b9ced31c1600cc0f179ed59b6c28","subject":"4726b44c36121822e2366c100cf30d3370b0afe71f8e85e44750128bf0939759","plan":"question","reason":"","asking":{"kind":"question","subject":"4726b44c36121822e2366c100cf30d3370b0afe71f8e85e44750128bf0939759","summary":"Which order?","terms":[{"name":"questions","timeout":31536000.0,"fingerprint":"223c692758eaa352","reason":null,"approvers":null,"quorum":1,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"choices":["A1","B2"]},"read_only":false,"timeout":600.0}],"final":false,"said":"","policy_version":"9d12a6ece377"}');
INSERT INTO "turns" VALUES('waiting-edited',0,'[{"parts":[{"content":"[[[\"refund\", {\"case\": \"pair\", \"amount\": 300}]]]","timestamp":"2026-12-25T20:34:12.825770Z","part_kind":"user-prompt"}],"timestamp":null,"instructions":null,"kind":"request","run_id":null,"conversation_id":null,"metadata":null,"state":"complete"},{"parts":[{"tool_name":"refund","args":{"case":"pair","amount":300},"tool_call_id":"call_0_0","tool_kind":null,"ui_visibility":null,"id":null,"provider_name":null,"provider_details":null,"part_kind":"tool-call"}],"usage":{"input_tokens":0,"cache_write_tokens":0,"cache_write_1h_tokens":0,"cache_read_tokens":0,"output_tokens":0,"output_reasoning_tokens":0,"input_audio_tokens":0,"cache_audio_read_tokens":0,"output_audio_tokens":0,"audio_seconds":0.0,"details":{},"cost":null},"model_name":"scripted","model_id":null,"timestamp":"2026-12-25T20:34:12.826124Z","request_timestamp":"2026-12-25T20:34:12.826032Z","duration":"PT0.000109S","kind":"response","provider_name":null,"provider_url":null,"pricing_provider":null,"canonical_system":null,"provider_details":null,"provider_response_id":null,"finish_reason":null,"run_id":null,"conversation_id":null,"metadata":null,"workspace_ref":null,"history_digest":null,"failed_attempts":null,"state":"complete"}]','[]','{"calls":[{"id":"call_42b454f56fac58c4023c","tool":"refund","summary":"refund(case=\"pair\", amount=300.0)","digest":"a5a2fe8ef3b01eb5806853be51d502fe1f7ff57f6f3ca8ae4c9a32c94b15379f","subject":"a0e1744e8f8f20495ad0822492e380120bb93de4123239974d7b37540a663c6d","plan":"ask","reason":"Approval is needed under rule ''pair''.","asking":{"kind":"approval","subject":"a0e1744e8f8f20495ad0822492e380120bb93de4123239974d7b37540a663c6d","summary":"refund(case=\"pair\", amount=300.0)","terms":[{"name":"pair","timeout":31536000.0,"fingerprint":"c36de3911ae975fa","reason":null,"approvers":["finance"],"quorum":2,"self_approval":true,"on_timeout":"reject","remind_every":null,"escalate":[],"notify":[],"decider":null,"error":null}],"choices":null},"read_only":false,"timeout":600.0}],"final":false,"said":"","policy_version":"9d12a6ece377"}');
CREATE INDEX audience_by_run ON audience (run_id, name);
CREATE INDEX calls_by_age ON calls (created_at, id);
CREATE INDEX calls_by_run ON calls (run_id, step, position);
CREATE INDEX deliveries_by_request ON deliveries (request_id, channel);
CREATE INDEX deliveries_by_status ON deliveries (status);
CREATE INDEX events_by_request ON events (request_id, id);
CREATE INDEX events_by_run ON events (run_id, id);
CREATE INDEX executions_by_call ON executions (call_id);
CREATE INDEX grants_by_tool ON grants (agent, tool, run_id);
CREATE INDEX queue_by_name ON queue (name, expires_at, request_id);
CREATE INDEX requests_by_age ON requests (created_at, id);
CREATE INDEX requests_by_call ON requests (call_id);
CREATE INDEX requests_by_deadline ON requests (status, expires_at, id);
CREATE INDEX requests_by_digest ON requests (digest, created_at);
CREATE INDEX requests_by_run ON requests (run_id, status);
CREATE INDEX requests_by_settlement ON requests (settled_at, id);
CREATE INDEX runs_by_age ON runs (created_at, id);
CREATE INDEX runs_by_status ON runs (status, created_at, id);
CREATE UNIQUE INDEX tokens_by_hash ON tokens (hash);
CREATE INDEX requests_to_fill ON requests (id) WHERE revisions IS NULL;
COMMIT;
